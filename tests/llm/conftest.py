import aiohttp
import pytest

from mxfleet.core.text.mask import Mask
from mxfleet.llm import build_model


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
async def chain(http):
    """Builds a chain from scripted servers or from settings."""
    built = []

    def build(*models, language="en", secrets=()):
        settings = [each.settings() if hasattr(each, "settings") else each for each in models]
        built.append(build_model(settings, http=http, language=language, mask=Mask(secrets)))
        return built[-1]

    yield build
    for each in built:
        await each.aclose()

from functools import partial

import pytest

from mxfleet.store.database import open_database


@pytest.fixture(params=["sqlite", "postgresql"])
def opening(request, tmp_path):
    """Each call opens the same database, as another process would."""
    postgres = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    return partial(open_database, tmp_path / "data", postgres)


@pytest.fixture
async def database(opening):
    async with opening() as opened:
        yield opened

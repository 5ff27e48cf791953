"""Posts a request and yields the response's events. Library errors become `ModelError` here."""

import asyncio
import importlib
import json
import threading
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import aiohttp

from mxfleet import net
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import Json
from mxfleet.core.wording import models as say
from mxfleet.llm.errors import MAX_ERROR_LENGTH, ModelError, rejection, sent_mid_stream

_DEFAULT_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "ollama": "http://localhost:11434",
}
_CONNECT_TIMEOUT = 10
_MAX_LINE = 8 * 2**20
# Modules that a client would otherwise import during its first request.
_LATE_IMPORTS = ("anyio._backends._asyncio", "httpcore2._backends.anyio")
# Threads that import at the same time can see each other's partly initialised modules.
_importing = threading.Lock()


def url_of(settings: ModelSettings) -> str:
    """Return the configured base URL, or the provider's default."""
    return settings.base_url.rstrip("/") or _DEFAULT_URLS[settings.provider]


class SdkTransport:
    """Sends requests through Anthropic's or OpenAI's SDK, which have the same interface.

    Events are read as plain JSON. The typed resources would import hundreds of modules and build
    their schemas on the event loop, and other vendors' servers do not follow those types.
    """

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._opening = asyncio.Lock()
        self._sdk: Any = None
        self._client: Any = None

    async def open(self) -> None:
        """Load the SDK and create its client, unless that is already done."""
        if not (self._settings.api_key or self._settings.base_url):
            raise ModelError(say.NO_KEY)
        async with self._opening:
            if self._client is None:
                self._sdk, self._client = await asyncio.to_thread(_load, self._settings)

    async def events(self, path: str, body: Json) -> AsyncGenerator[Json, None]:
        """Post the body and yield each event of the response."""
        import httpx2  # Loaded with the SDK.

        sdk = self._sdk
        try:
            stream = await self._client.post(
                path, body=body, cast_to=object, stream=True, stream_cls=sdk.AsyncStream[object]
            )
            async with stream:
                async for event in stream:
                    yield event
        except sdk.APIStatusError as error:
            if error.response.is_success:
                raise sent_mid_stream(error.body) from error
            raise rejection(error.status_code, error.body, error.response.headers) from error
        except (sdk.APIConnectionError, httpx2.TransportError) as error:
            cause = error.__cause__ if isinstance(error, sdk.APIConnectionError) else error
            unsent = httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError
            if isinstance(cause, (*unsent, httpx2.UnsupportedProtocol)):
                raise ModelError(say.UNREACHABLE, str(cause)) from error
            stalled = isinstance(cause, httpx2.TimeoutException)
            raise ModelError(say.STALLED if stalled else say.ANSWER_INTERRUPTED) from error
        except sdk.APIError as error:
            raise sent_mid_stream(error.body) from error

    async def vision(self) -> None:
        """Return None, because these APIs cannot say whether a model accepts images."""

    async def aclose(self) -> None:
        """Close the client."""
        client, self._client = self._client, None
        if client is not None:
            await client.close()


def _load(settings: ModelSettings) -> tuple[Any, Any]:
    with _importing:
        sdk = importlib.import_module(settings.provider)
        for name in _LATE_IMPORTS:
            with suppress(ImportError):
                importlib.import_module(name)
    # An SDK reads every missing setting from the environment or the home folder.
    given = {
        "api_key": settings.api_key or "none",
        "base_url": url_of(settings),
        "max_retries": 0,  # The chain decides about retries, because it knows the fallback models.
        "timeout": sdk.Timeout(settings.idle_timeout, connect=_connect_timeout(settings)),
        "http_client": net.httpx_client(follow_redirects=False),
    }
    if settings.provider == "anthropic":
        client = sdk.AsyncAnthropic(**given, open_telemetry=False)
    else:
        client = sdk.AsyncOpenAI(**given)
        client.admin_api_key = client.organization = client.project = None
    client._custom_headers = {}  # Read from *_CUSTOM_HEADERS, which no argument turns off.
    return sdk, client


def _connect_timeout(settings: ModelSettings) -> float:
    return min(_CONNECT_TIMEOUT, settings.idle_timeout)


class OllamaTransport:
    """Reads JSON lines over plain HTTP, because Ollama's SDK strips nested tool schemas."""

    def __init__(self, settings: ModelSettings, http: aiohttp.ClientSession) -> None:
        self._settings = settings
        headers = {"Authorization": f"Bearer {settings.api_key}"} if settings.api_key else {}
        self._post = partial(http.post, headers=headers, allow_redirects=False)

    async def open(self) -> None:
        """Do nothing, because the caller owns the HTTP session."""

    async def aclose(self) -> None:
        """Do nothing, because the caller owns the HTTP session."""

    async def vision(self) -> bool | None:
        """Ask whether the model accepts images. Ollama silently drops them if it does not."""
        url, body = url_of(self._settings) + "/api/show", {"model": self._settings.model}
        timeout = aiohttp.ClientTimeout(total=_connect_timeout(self._settings))
        try:
            async with self._post(url, json=body, timeout=timeout) as response:
                return "vision" in (await response.json())["capabilities"]
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
            return None

    async def events(self, path: str, body: Json) -> AsyncGenerator[Json, None]:
        """Post the body and yield each event of the response."""
        url, idle = url_of(self._settings) + path, self._settings.idle_timeout
        limit = aiohttp.ClientTimeout(sock_connect=_connect_timeout(self._settings), sock_read=idle)
        try:
            async with self._post(
                url, json=body, timeout=limit, raise_for_status=False, read_bufsize=_MAX_LINE // 2
            ) as response:
                if response.status != 200:
                    raise await _rejection(response)
                async for line in response.content:
                    if line.strip():
                        yield json.loads(line.decode(errors="replace"))
        except (
            aiohttp.ClientConnectorError,
            aiohttp.ConnectionTimeoutError,
            aiohttp.InvalidURL,
            aiohttp.NonHttpUrlClientError,
        ) as error:
            raise ModelError(say.UNREACHABLE, str(error)) from error
        except aiohttp.SocketTimeoutError as error:
            raise ModelError(say.STALLED) from error
        except aiohttp.ClientError as error:
            raise ModelError(say.ANSWER_INTERRUPTED) from error


async def _rejection(response: aiohttp.ClientResponse) -> ModelError:
    body = (await response.content.read(MAX_ERROR_LENGTH)).decode(errors="replace")
    with suppress(ValueError):
        body = json.loads(body)
    error = rejection(response.status, body, response.headers)
    return replace(error, cause=say.NOT_PULLED) if response.status == 404 else error

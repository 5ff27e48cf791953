"""Posts a body and yields the events that come back. A library's errors become faults here."""

import asyncio
import importlib
import json
import threading
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

import aiohttp

from mxfleet import net
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import Json
from mxfleet.core.wording import models as say
from mxfleet.llm.errors import Fault, rejection, sent_mid_stream

_HOMES = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "ollama": "http://localhost:11434",
}
_CONNECT_TIMEOUT = 10
_LONGEST_LINE = 8 * 2**20
_LONGEST_ERROR = 2**16
# What a client would otherwise import in the middle of its first request.
_LATE_IMPORTS = ("anyio._backends._asyncio", "httpcore2._backends.anyio")
# Threads that import packages with shared dependencies can each see the other's half-made modules.
_importing = threading.Lock()


class Transport(Protocol):
    async def open(self) -> None: ...

    def events(self, path: str, body: Json) -> AsyncGenerator[Json, None]: ...

    async def sees(self) -> bool | None:
        """Whether the model takes images, if its server can tell."""

    async def aclose(self) -> None: ...


def url_of(settings: ModelSettings) -> str:
    return settings.base_url.rstrip("/") or _HOMES[settings.provider]


class SdkTransport:
    """Anthropic's and OpenAI's SDKs, which have the same shape.

    Events are taken as plain JSON. The typed resources would import hundreds of modules and build
    their schemas on the event loop, and other makers' servers do not keep to those types.
    """

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._opening = asyncio.Lock()
        self._sdk: Any = None
        self._client: Any = None

    async def open(self) -> None:
        if not (self._settings.api_key or self._settings.base_url):
            raise Fault(say.NO_KEY)
        async with self._opening:
            if self._client is None:
                self._sdk, self._client = await asyncio.to_thread(_load, self._settings)

    async def events(self, path: str, body: Json) -> AsyncGenerator[Json, None]:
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
                raise Fault(say.UNREACHABLE, str(cause)) from error
            stalled = isinstance(cause, httpx2.TimeoutException)
            raise Fault(say.STALLED if stalled else say.BROKE_OFF) from error
        except sdk.APIError as error:
            raise sent_mid_stream(error.body) from error

    async def sees(self) -> None:
        return None

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            await client.close()


def _load(settings: ModelSettings) -> tuple[Any, Any]:
    with _importing:
        sdk = importlib.import_module(settings.provider)
        for name in _LATE_IMPORTS:
            with suppress(ImportError):
                importlib.import_module(name)
    # An SDK fills in from the environment, or the home folder, whatever it is not given.
    given = {
        "api_key": settings.api_key or "none",
        "base_url": url_of(settings),
        "max_retries": 0,  # The chain knows whether another model is waiting.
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
    """Lines of JSON over plain HTTP, since Ollama's SDK strips nested tool schemas."""

    def __init__(self, settings: ModelSettings, http: aiohttp.ClientSession) -> None:
        self._settings = settings
        self._http = http
        self._headers = {"Authorization": f"Bearer {settings.api_key}"} if settings.api_key else {}

    async def open(self) -> None:
        """The session belongs to the caller."""

    async def aclose(self) -> None:
        """The session belongs to the caller."""

    async def sees(self) -> bool | None:
        """Asked, because Ollama drops an image for a blind model and does not say so."""
        try:
            async with self._http.post(
                url_of(self._settings) + "/api/show",
                json={"model": self._settings.model},
                headers=self._headers,
                timeout=aiohttp.ClientTimeout(total=_connect_timeout(self._settings)),
                allow_redirects=False,
            ) as response:
                return "vision" in (await response.json())["capabilities"]
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
            return None

    async def events(self, path: str, body: Json) -> AsyncGenerator[Json, None]:
        settings = self._settings
        try:
            async with self._http.post(
                url_of(settings) + path,
                json=body,
                headers=self._headers,
                timeout=aiohttp.ClientTimeout(
                    sock_connect=_connect_timeout(settings), sock_read=settings.idle_timeout
                ),
                allow_redirects=False,
                raise_for_status=False,
                read_bufsize=_LONGEST_LINE // 2,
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
            raise Fault(say.UNREACHABLE, str(error)) from error
        except aiohttp.SocketTimeoutError as error:
            raise Fault(say.STALLED) from error
        except aiohttp.ClientError as error:
            raise Fault(say.BROKE_OFF) from error


async def _rejection(response: aiohttp.ClientResponse) -> Fault:
    text = (await response.content.read(_LONGEST_ERROR)).decode(errors="replace")
    try:
        body = json.loads(text)
    except ValueError:
        body = text
    fault = rejection(response.status, body, response.headers)
    return replace(fault, cause=say.NOT_PULLED) if response.status == 404 else fault

"""Requests to a homeserver, and the three ways in which they fail.

mautrix's own HTTP layer drops the wait that a 429 asks for, and logs what it sends.
"""

import asyncio
import json
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import structlog
from yarl import URL

from mxfleet.matrix.fields import Json, number, text

T = TypeVar("T")
log = structlog.get_logger()

CLIENT = "/_matrix/client/v3"
TIMEOUT = 20.0
LONGEST_PAUSE = 2.0
_BARRED = {"M_USER_LOCKED", "M_USER_SUSPENDED", "M_CONSENT_NOT_GIVEN"}
_DEAD_TOKEN = {"M_UNKNOWN_TOKEN", "M_MISSING_TOKEN"}


class AccountError(Exception):
    """Only the operator can mend this. The message names the cause and the mend."""


class Refused(Exception):
    """The homeserver understood, and said no."""

    def __init__(self, status: int, body: Json) -> None:
        self.status, self.body, self.code = status, body, text(body, "errcode")
        super().__init__(f"HTTP {status} {self.code} {text(body, 'error')[:200]}".strip())


class Unavailable(Exception):
    """The same request may work later."""


class RateLimited(Unavailable):
    """Try again in `wait` seconds. Unless `hinted`, the server named no time and that is ours."""

    def __init__(self, wait: float, *, hinted: bool = True) -> None:
        super().__init__(f"rate limited for {wait:.1f} s")
        self.wait, self.hinted = wait, hinted


class TokenRenewed(RateLimited):
    """The request had a dead token, and may be repeated with the new one. No limit was reached."""


def barred(error: Refused) -> AccountError:
    return AccountError(f"The homeserver bars this account ({error}). Ask its administrator why.")


def path(*segments: str, under: str = CLIENT) -> str:
    # Dots too, or an ID of ".." would climb out of its place.
    quoted = (quote(part, safe="") if part.strip(".") else "%2E" * len(part) for part in segments)
    return "/".join([under, *quoted])


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


class Api:
    def __init__(self, http: aiohttp.ClientSession, homeserver: str, token: str = "") -> None:
        self.http = http
        self.homeserver = homeserver
        self.token = token
        # Gives a new token for a dead one, or raises AccountError.
        self.renew: Callable[[], Awaitable[str]] | None = None
        self._renewing = asyncio.Lock()
        self._down = False

    async def call(self, method: str, where: str, body: Json | None = None, **query: str) -> Any:
        """Ask until the homeserver answers."""
        return await self.retry_until_answered(lambda: self.once(method, where, body, query))

    async def once(
        self,
        method: str,
        where: str,
        body: Json | bytes | None = None,
        query: Mapping[str, str] | None = None,
        *,
        timeout: float = TIMEOUT,
        media_type: str = "application/json",
    ) -> Any:
        data = encode(body) if isinstance(body, dict) else body
        async with self.stream(method, where, data, query, timeout, media_type) as response:
            answer = _parse(await response.read())
        if not isinstance(answer, dict | list):
            raise Unavailable("the answer is not JSON")
        return answer

    @asynccontextmanager
    async def stream(
        self,
        method: str,
        where: str,
        data: bytes | None = None,
        query: Mapping[str, str] | None = None,
        timeout: float = TIMEOUT,
        media_type: str = "application/json",
        *,
        redirects: bool = False,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """One attempt, whose successful response the caller reads."""
        token = self.token
        headers = {"Content-Type": media_type}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        url = URL(f"{str(URL(self.homeserver)).rstrip('/')}{where}", encoded=True)
        limits = aiohttp.ClientTimeout(total=timeout, sock_connect=4)
        try:
            async with self.http.request(
                method,
                url,
                data=data,
                params=query,
                headers=headers,
                timeout=limits,
                allow_redirects=redirects,
            ) as response:
                if response.status == 200:
                    yield response
                    return
                failure = _failure(response, _parse(await response.read()))
        except (aiohttp.ClientError, TimeoutError) as error:
            # The text of a response error can hold the request's headers.
            safe = isinstance(error, aiohttp.ClientConnectionError)
            raise Unavailable((safe and str(error)) or type(error).__name__) from None
        if isinstance(failure, Refused) and failure.code in _BARRED:
            raise barred(failure)
        if isinstance(failure, Refused) and failure.code in _DEAD_TOKEN and self.renew:
            async with self._renewing:
                if self.token == token:
                    self.token = await self.renew()
            raise TokenRenewed(0.1)
        raise failure

    async def retry_until_answered(self, attempt: Callable[[], Awaitable[T]]) -> T:
        pause = 0.1
        while True:
            try:
                result = await attempt()
            except RateLimited as limit:
                await asyncio.sleep(limit.wait)
            except Unavailable as error:
                if not self._down:
                    log.warning("waiting for the homeserver", url=self.homeserver, why=str(error))
                self._down = True
                pause = min(pause * 2, LONGEST_PAUSE)
                await self._until_it_answers(pause)
            else:
                if self._down:
                    log.info("the homeserver is back")
                self._down = False
                return result

    async def _until_it_answers(self, pause: float) -> None:
        # A small request with a short deadline, so that a server which hangs is not waited on.
        while True:
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            with suppress(Unavailable):
                with suppress(Refused):
                    await Api(self.http, self.homeserver).once(
                        "GET", "/_matrix/client/versions", timeout=3
                    )
                return
            pause = min(pause * 2, LONGEST_PAUSE)


def _parse(data: bytes) -> object:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def _failure(response: aiohttp.ClientResponse, body: object) -> Refused | Unavailable:
    status = response.status
    if status == 429:
        header = response.headers.get("Retry-After", "")
        # The body comes first: the header is rounded up to whole seconds.
        milliseconds = number(body, "retry_after_ms")
        if not milliseconds and header.isdecimal():
            milliseconds = int(header[:9]) * 1000
        if milliseconds is None:
            return RateLimited(1.0, hinted=False)
        return RateLimited(min(max(milliseconds, 50), 3_600_000) / 1000)
    if 300 <= status < 400:
        target = response.headers.get("Location", "").partition("/_matrix")[0][:200]
        return Unavailable(f"it redirects to {target!r}: should matrix.homeserver be that?")
    # Anything else is a proxy's word, and proxies say 404 or 403 while a server restarts.
    from_matrix = isinstance(body, dict) and ("errcode" in body or "flows" in body)
    if status == 413 or (from_matrix and 400 <= status < 500 and status != 408):
        return Refused(status, body if isinstance(body, dict) else {})
    return Unavailable(f"HTTP {status}")

"""Finds a user's homeserver from their ID, when the config does not give one."""

import json
import re
from contextlib import suppress

import aiohttp
from yarl import URL

from mxfleet.matrix.api import VERSIONS, Api, Refused, Unavailable
from mxfleet.matrix.fields import text, texts

DOCUMENT = "/.well-known/matrix/client"
MAX_BYTES = 65_536
TIMEOUT = 8.0
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


async def find_homeserver(http: aiohttp.ClientSession, user_id: str) -> str:
    """Return the homeserver's URL, or raise `Unavailable` with the reason."""
    server = user_id.partition(":")[2]
    # The port in a server name is for federation, so also try the default HTTPS port.
    for name in dict.fromkeys([server, re.sub(r":\d+$", "", server)]):
        try:
            homeserver = await _announced(http, name) or f"https://{name}"
            await check_homeserver(http, homeserver)
        except Unavailable as error:
            why = str(error)
        else:
            return homeserver
    raise Unavailable(f"The homeserver of {user_id} was not found ({why}). Set matrix.homeserver")


async def _announced(http: aiohttp.ClientSession, name: str) -> str:
    """Return the URL in the domain's well-known document, or "" if it has no document."""
    url, body = f"https://{name}{DOCUMENT}", b""
    try:
        async with http.get(url, timeout=aiohttp.ClientTimeout(total=TIMEOUT)) as response:
            if response.status == 404:
                return ""
            if any(step.url.scheme != "https" for step in (*response.history, response)):
                raise Unavailable(f"{url} redirects to an address without https")
            if response.status != 200:
                raise Unavailable(f"{url} answers HTTP {response.status}")
            while len(body) <= MAX_BYTES and (more := await response.content.read(MAX_BYTES)):
                body += more
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise Unavailable(f"{url}: {str(error) or 'no answer'}") from None
    with suppress(ValueError, RecursionError):
        found = URL(text(json.loads(body), "m.homeserver", "base_url").strip())
        # The token will be sent to this URL, so the connection must be secure.
        if found.scheme == "https" or (found.scheme == "http" and found.host in _LOOPBACK):
            return str(found.origin().with_path(found.path)).rstrip("/")
    raise Unavailable(f"{url} gives no https address as m.homeserver.base_url")


async def check_homeserver(http: aiohttp.ClientSession, homeserver: str) -> None:
    """Raise `Unavailable` unless a Matrix server answers at this URL."""
    try:
        answer = await Api(http, homeserver).once("GET", VERSIONS, timeout=TIMEOUT)
    except (Refused, Unavailable) as error:
        raise Unavailable(f"{homeserver}: {error}") from None
    if not texts(answer, "versions"):
        raise Unavailable(f"{homeserver} is not a Matrix server")

"""`http_get` and `http_post`.

Each hop has a session of its own, so no cookie or connection passes from one host to the next.
"""

import json
import socket
from dataclasses import dataclass, replace

import aiohttp
from yarl import URL

from mxfleet import net
from mxfleet.core.ports import CallContext
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.settings import ToolSettings
from mxfleet.core.values.tool_calls import Job, Json, Outcome, Status, ToolSpec
from mxfleet.core.wording import Language, Sentence
from mxfleet.core.wording import tools as say
from mxfleet.tools import schema
from mxfleet.tools.builtin.domains import Reach, is_public, reach
from mxfleet.tools.text import MAX_RESULT, Ends, cause, clean, result_text
from mxfleet.tools.waiting import Interruption, interrupted, within

TIMEOUT = 30
MAX_REDIRECTS = 5
MAX_DOWNLOAD = 256 * 1024  # After decompression.
MAX_BODY = 100_000

_NO_WORD_FROM_BEHIND_A_PROXY = (502, 504)


@dataclass
class _Hop:
    """One request, and how far it got."""

    url: str
    body: bytes | None  # None for a GET.
    source: URL | None = None  # What redirected here.
    connected: bool = False
    barred: bool = False  # An address was passed over for being private.

    @property
    def posted(self) -> bool:
        return self.connected and self.body is not None


class Http:
    def __init__(self, settings: ToolSettings, mask: Mask, language: Language) -> None:
        self._domains, self._mask, self._language = settings.domains, mask, language
        self._posts = settings.name == "http_post"
        properties = {"url": schema.text("A whole URL, starting with https:// or http://.", 8000)}
        if self._posts:
            body = schema.text("JSON or plain text.", MAX_BODY)
            properties["body"] = {**body, "type": ["string", "object"]}
        action = "Send an HTTP POST request" if self._posts else "Fetch a URL with HTTP GET"
        self.spec = ToolSpec(
            settings.name,
            f"{action}. Allowed domains: {', '.join(settings.domains)}.",
            schema.arguments(optional=(), **properties),
            read_only=not self._posts,
            grant=settings.grant,
        )

    async def run(self, job: Job, context: CallContext) -> Outcome:
        body = _encode(job.arguments["body"]) if self._posts else None
        hops = [_Hop(job.arguments["url"], body)]
        result = await within(TIMEOUT, context.cancelled, self._follow(hops))
        if isinstance(result, Interruption):
            return interrupted(result, TIMEOUT, self._language, effects=hops[0].posted)
        if len(hops) == 1 or result.status is Status.OK:
            return result
        if self._posts and hops[-1].body is None and result.status is Status.FAILED:
            # Only the page that tells of the POST failed. "Failed" would invite a second one.
            result = replace(result, status=Status.UNKNOWN)
        redirected = say.POST_REDIRECTED if self._posts else say.REDIRECTED
        return replace(result, why=redirected(self._language, why=result.why))

    async def _follow(self, hops: list[_Hop]) -> Outcome:
        for _ in range(MAX_REDIRECTS + 1):
            answer = await self._take(hops[-1])
            if isinstance(answer, Outcome):
                return answer
            hops.append(answer)
        return self._outcome(Status.FAILED, say.TOO_MANY_REDIRECTS, count=MAX_REDIRECTS)

    async def _take(self, hop: _Hop) -> Outcome | _Hop:
        url = _parse(hop)
        if url is None or not (host := url.raw_host):
            return self._outcome(Status.REFUSED, say.BAD_URL)
        allowed = reach(host, self._domains)
        if allowed is Reach.NONE:
            domains = ", ".join(self._domains)
            return self._outcome(Status.REFUSED, say.DOMAIN_NOT_LISTED, host=host, domains=domains)
        if hop.source and (hop.source.scheme, url.scheme) == ("https", "http"):
            return self._outcome(Status.REFUSED, say.DOWNGRADE)
        try:
            async with _session(hop, allowed) as session:
                return await self._request(session, hop, url)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            words = cause(getattr(error, "os_error", error), self._mask)
            if hop.posted:
                return self._outcome(Status.UNKNOWN, say.ANSWER_LOST, cause=words)
            if hop.barred and not hop.connected:
                return self._outcome(Status.REFUSED, say.PRIVATE_ADDRESS, host=host)
            return self._outcome(Status.FAILED, say.NOT_REACHED, name=host, cause=words)

    async def _request(self, session: aiohttp.ClientSession, hop: _Hop, url: URL) -> Outcome | _Hop:
        method = "GET" if hop.body is None else "POST"
        headers = {} if hop.body is None else {"Content-Type": _media_type(hop.body)}
        async with session.request(
            method, url, data=hop.body, headers=headers, allow_redirects=False
        ) as response:
            code = response.status
            if code in (301, 302, 303, 307, 308) and "Location" in response.headers:
                return _Hop(response.headers["Location"], hop.body if code > 303 else None, url)
            text = f"HTTP {code} {self._mask(clean(response.content_type))[:100]}"
            text = f"{text}\n\n{await self._read(response)}".rstrip()
        if code < 400:
            return Outcome(Status.OK, text)
        if hop.posted and code in _NO_WORD_FROM_BEHIND_A_PROXY:
            return self._outcome(Status.UNKNOWN, say.ANSWER_LOST, cause=f"HTTP {code}")
        return Outcome(Status.FAILED, text, say.HTTP_ERROR(self._language, code=code))

    async def _read(self, response: aiohttp.ClientResponse) -> str:
        data = bytearray()
        while len(data) <= MAX_DOWNLOAD and (chunk := await response.content.read(65536)):
            data += chunk
        try:
            text = data.decode(response.charset or "utf-8", errors="replace")
        except (LookupError, ValueError):
            text = data.decode(errors="replace")
        if "\0" in text[:8192]:
            return say.NOT_TEXT_BODY(self._language)
        if len(data) <= MAX_DOWNLOAD:
            return result_text(text, self._mask, self._language)
        start = self._mask.unfinished(clean(text)).encode()[:MAX_RESULT]
        return f"{Ends(start).text(self._language)}\n{say.REST_LEFT_OUT(self._language)}"

    def _outcome(self, status: Status, why: Sentence, **values: object) -> Outcome:
        return Outcome(status, why=self._mask(why(self._language, **values)))


def _parse(hop: _Hop) -> URL | None:
    try:
        url = hop.source.join(URL(hop.url)) if hop.source else URL(hop.url.strip())
        usable = url.scheme in ("http", "https") and url.port and "@" not in url.raw_authority
    except ValueError:
        return None
    return url if usable and len(url.raw_authority) < 300 else None


def _session(hop: _Hop, allowed: Reach) -> aiohttp.ClientSession:
    # The address is judged as its socket is made, so no second DNS answer can differ from it.
    def open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, peer = address
        if allowed is not Reach.ANY and not is_public(str(peer[0])):
            hop.barred = True
            raise PermissionError("a private address")
        return socket.socket(family, kind, protocol)

    async def note_connection(*_: object) -> None:
        hop.connected = True

    trace = aiohttp.TraceConfig()
    trace.on_connection_create_end.append(note_connection)
    return net.session(direct=open_socket, headers={"User-Agent": "mxfleet"}, trace_configs=[trace])


def _encode(body: str | Json) -> bytes:
    return (body if isinstance(body, str) else json.dumps(body)).encode(errors="replace")


def _media_type(body: bytes) -> str:
    try:
        structured = isinstance(json.loads(body), dict | list)
    except (ValueError, RecursionError):
        structured = False
    return "application/json" if structured else "text/plain; charset=utf-8"

"""One connection to an MCP server: lists its tools, calls them, and notices when it is gone."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from hashlib import sha256

import httpx2
import structlog
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from mxfleet.core.ports import CallContext, Tool
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.settings import McpServer
from mxfleet.core.values.tool_calls import Job, Json, Outcome, Status, ToolSpec
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say
from mxfleet.tools.mcp.listing import RepairListing, schema_fault
from mxfleet.tools.mcp.names import Namer
from mxfleet.tools.mcp.results import text_of
from mxfleet.tools.mcp.transports import Fault, over_http, over_stdio
from mxfleet.tools.text import cause, clean, result_text
from mxfleet.tools.waiting import run_with_timeout

log = structlog.get_logger()

CONNECT_TIMEOUT = 60
LIST_EVERY = 30
MAX_TOOLS = 100
MAX_DESCRIPTION = 2000

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
# Other errors can quote a header, and so the token.
_SAFE_TO_QUOTE = (httpx2.NetworkError, httpx2.ConnectTimeout)
_NO_ANSWER = (types.CONNECTION_CLOSED, types.PARSE_ERROR)


@dataclass
class _Session:
    server: McpServer
    client: Client
    mask: Mask
    language: Language
    doubt: asyncio.Event  # Set when the server may be gone, to have it checked at once.
    calls: int = 0
    open: bool = True


async def serve(
    server: McpServer,
    namer: Namer,
    offer: Callable[[Sequence[Tool]], None],
    mask: Mask,
    language: Language,
) -> None:
    """Offer the server's tools for as long as it answers, then raise what went wrong."""
    doubt, fault = asyncio.Event(), Fault()
    transport = (
        over_http(server, fault) if server.url else over_stdio(server, mask, doubt.set, fault)
    )
    repair = RepairListing(server.name)
    # A result that misses its own schema still tells what a call did.
    client = Client(transport, cache=None, validate_tool_results=False, middleware=[repair])
    session = _Session(server, client, mask, language, doubt)
    try:
        await _connect_and_watch(session, namer, offer)
    except Exception as error:  # The SDK lets the errors of all its layers through.
        real = _underlying(error)
        why = "no answer came in time" if isinstance(real, TimeoutError) else cause(real, mask)
        raise ConnectionError(fault.why or why) from error


async def _connect_and_watch(
    session: _Session, namer: Namer, offer: Callable[[Sequence[Tool]], None]
) -> None:
    async with AsyncExitStack() as stack:
        async with asyncio.timeout(CONNECT_TIMEOUT):
            await stack.enter_async_context(session.client)
        try:
            await _watch(session, namer, offer)
        finally:
            session.open = False
            offer(())


async def _watch(session: _Session, namer: Namer, offer: Callable[[Sequence[Tool]], None]) -> None:
    known = None
    while True:
        async with asyncio.timeout(max(CONNECT_TIMEOUT, session.server.timeout)):
            listed = await _list(session.client)
        if listed != known:
            known = listed
            tools = await asyncio.to_thread(_describe, listed, session, namer)
            log.info("an MCP server is up", server=session.server.name, tools=len(tools))
            offer(tools)
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(session.doubt.wait(), LIST_EVERY)
            # A server that is busy with a call may answer nothing else meanwhile.
            if session.doubt.is_set() or not session.calls:
                break
        session.doubt.clear()


async def _list(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor and len(tools) <= MAX_TOOLS:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _describe(listed: list[types.Tool], session: _Session, namer: Namer) -> list[Tool]:
    server = session.server
    if len(listed) > MAX_TOOLS:
        log.warning("an MCP server has too many tools", server=server.name, offered=MAX_TOOLS)
    names = namer([each.name for each in listed])
    if absent := [name for name in server.read_only if name not in names]:
        log.warning("read_only names tools that are not there", server=server.name, tools=absent)
    tools: list[Tool] = []
    # Hashed, because it is stored and a URL can hold a password.
    origin = sha256(json.dumps([server.url, server.command]).encode()).hexdigest()[:16]
    for each in listed[:MAX_TOOLS]:
        parameters = each.input_schema
        if fault := schema_fault(parameters):  # The gate could not check its arguments.
            name, why = names[each.name], session.mask(clean(fault))[:200]
            log.warning("an MCP tool with a broken schema is left out", tool=name, cause=why)
            continue
        description = session.mask(clean(each.description or each.name))[:MAX_DESCRIPTION]
        read_only = each.name in server.read_only
        spec = ToolSpec(
            names[each.name], description, parameters, read_only, server.grant, origin=origin
        )
        tools.append(_McpTool(spec, each.name, session))
    return tools


@dataclass(frozen=True)
class _McpTool:
    spec: ToolSpec
    name: str  # The server's own.
    session: _Session

    async def run(self, job: Job, context: CallContext) -> Outcome:
        session, timeout = self.session, self.session.server.timeout
        if not session.open:
            return self._not_reached(ConnectionError("the connection has closed"))
        session.calls += 1
        try:
            call, effects = self._call(job.arguments), not self.spec.read_only
            return await run_with_timeout(call, timeout, context, session.language, effects)
        finally:
            session.calls -= 1

    async def _call(self, arguments: Json) -> Outcome:
        try:
            result = await self.session.client.call_tool(self.name, dict(arguments))
        except Exception as error:  # The SDK lets the errors of all its layers through.
            return self._failure(error)
        text = text_of(result, self.session.mask, self.session.language)
        return self._answer(text, failed=result.is_error)

    def _failure(self, error: Exception) -> Outcome:
        lost = isinstance(error, ConnectionClosedError | SessionNotFoundError)
        if isinstance(error, MCPError) and not lost and error.code not in _NO_ANSWER:
            return self._answer(error.message, failed=True)
        self.session.doubt.set()
        unsent = isinstance(error, SessionNotFoundError) or isinstance(error.__cause__, _NEVER_SENT)
        if unsent or self.spec.read_only:
            return self._not_reached(error)
        why = say.ANSWER_LOST(
            self.session.language, cause=cause(_underlying(error), self.session.mask)
        )
        return Outcome(Status.UNKNOWN, why=why)

    def _answer(self, text: str, *, failed: bool) -> Outcome:
        session = self.session
        text = result_text(text, session.mask, session.language)
        if not failed:
            return Outcome(Status.OK, text)
        why = say.MCP_ERROR(session.language, name=session.server.name)
        return Outcome(Status.FAILED, text, why)

    def _not_reached(self, error: Exception) -> Outcome:
        session = self.session
        words = cause(_underlying(error), session.mask)
        why = say.NOT_REACHED(session.language, name=session.server.name, cause=words)
        return Outcome(Status.FAILED, why=why)


def _underlying(error: BaseException) -> BaseException:
    """The network's own error, of which the SDK's message gives only the class name."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error.__cause__ if isinstance(error.__cause__, _SAFE_TO_QUOTE) else error

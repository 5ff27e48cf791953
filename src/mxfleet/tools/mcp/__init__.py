"""Tools from MCP servers. Each server has a task of its own, so one that is down harms no other."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress

import structlog

from mxfleet.core.ports import Tool
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.settings import McpServer
from mxfleet.core.wording import Language
from mxfleet.tools.mcp.names import Namer
from mxfleet.tools.text import cause
from mxfleet.tools.waiting import preload

log = structlog.get_logger()

FIRST_WAIT = 8.0  # From the agent's start, for a server's first connection.
FIRST_RETRY = 1.0
LAST_RETRY = 60.0
FAREWELL = 1.5


class Server:
    def __init__(self, settings: McpServer, namer: Namer, mask: Mask, language: Language) -> None:
        self._settings, self._namer, self._mask, self._language = settings, namer, mask, language
        self._tools: Sequence[Tool] = ()
        self._tried = asyncio.Event()
        self._patient_until = time.monotonic() + FIRST_WAIT

    async def tools(self, wait: bool) -> Sequence[Tool]:
        if wait and not self._tried.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._tried.wait(), self._patient_until - time.monotonic())
        return self._tools

    async def keep_connected(self) -> None:
        name = self._settings.name
        try:
            await preload("mxfleet.tools.mcp.session")
        except ImportError as error:
            mend = "install it with: pip install 'mxfleet[mcp]'"
            log.error(f"the MCP SDK is missing; {mend}", server=name, error=str(error))
            self._offer(())
            return
        from mxfleet.tools.mcp.session import serve

        delay = FIRST_RETRY
        while True:
            started = time.monotonic()
            try:
                await serve(self._settings, self._namer, self._offer, self._mask, self._language)
            except Exception as error:  # The SDK lets the errors of all its layers through.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError from error
                if time.monotonic() - started > LAST_RETRY:
                    delay = FIRST_RETRY
                why = cause(error, self._mask)
                log.warning("an MCP server is down", server=name, cause=why, retry_in=delay)
            self._offer(())
            await asyncio.sleep(delay)
            delay = min(2 * delay, LAST_RETRY)

    def _offer(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        self._tried.set()


@asynccontextmanager
async def open_servers(
    agent: Agent, mask: Mask, taken: Collection[str]
) -> AsyncIterator[Sequence[Server]]:
    """`taken` holds the names that no server's tool may have."""
    names = [settings.name for settings in agent.mcp]
    servers = [
        Server(settings, Namer(settings.name, names, taken), mask, agent.language)
        for settings in agent.mcp
    ]
    tasks = [asyncio.create_task(server.keep_connected()) for server in servers]
    try:
        yield servers
    finally:
        for task in tasks:
            task.cancel()
        # The deadline cancels them again, which cuts short a farewell that is not answered.
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), FAREWELL)

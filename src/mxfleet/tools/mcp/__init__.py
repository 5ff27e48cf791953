"""Tools from MCP servers. Each server has its own task, so one that is down affects no other."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress

import structlog

from mxfleet.concurrency import backoff, wait_for
from mxfleet.core.ports import Tool
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.settings import McpServer
from mxfleet.core.wording import Language
from mxfleet.tools.mcp.names import Namer
from mxfleet.tools.text import cause
from mxfleet.tools.waiting import preload

log = structlog.get_logger()

# How long calls wait for a server's first connection, from the agent's start.
STARTUP_TIMEOUT = 8.0
MIN_PAUSE = 1.0
MAX_PAUSE = 60.0
SHUTDOWN_TIMEOUT = 1.5  # Seconds that the servers get to disconnect.


class Server:
    """Keeps one MCP server connected, and holds its current tools."""

    def __init__(self, settings: McpServer, namer: Namer, mask: Mask, language: Language) -> None:
        self._settings, self._namer, self._mask, self._language = settings, namer, mask, language
        self._tools: Sequence[Tool] = ()
        self._tried = asyncio.Event()
        self._wait_until = time.monotonic() + STARTUP_TIMEOUT

    async def tools(self, wait: bool) -> Sequence[Tool]:
        """Return the server's tools. With `wait`, first wait for its first connection attempt."""
        if wait and not self._tried.is_set():
            await wait_for(self._tried, self._wait_until - time.monotonic())
        return self._tools

    async def keep_connected(self) -> None:
        """Connect, and reconnect with backoff after every failure, until cancelled."""
        name = self._settings.name
        try:
            await preload("mxfleet.tools.mcp.session")
        except ImportError as error:
            fix = "install it with: pip install 'mxfleet[mcp]'"
            log.error(f"the MCP SDK is missing; {fix}", server=name, error=str(error))
            self._offer(())
            return
        from mxfleet.tools.mcp.session import serve

        pauses = backoff(MIN_PAUSE, MAX_PAUSE)
        while True:
            started, pause = time.monotonic(), next(pauses)
            try:
                await serve(self._settings, self._namer, self._offer, self._mask, self._language)
            # The SDK raises the errors of all the libraries that it uses.
            except Exception as error:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError from error
                if time.monotonic() - started > MAX_PAUSE:
                    pauses = backoff(MIN_PAUSE, MAX_PAUSE)
                    pause = next(pauses)
                why = cause(error, self._mask)
                log.warning("an MCP server is down", server=name, cause=why, retry_in=pause)
            self._offer(())
            await asyncio.sleep(pause)

    def _offer(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        self._tried.set()


@asynccontextmanager
async def open_servers(
    agent: Agent, mask: Mask, taken: Collection[str]
) -> AsyncIterator[Sequence[Server]]:
    """Connect to the agent's servers in the background. Their tools get no name in `taken`."""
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
        # The timeout cancels them again, which ends a shutdown that a server does not answer.
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), SHUTDOWN_TIMEOUT)

"""Runs a fleet's agents in one event loop, until a signal says to stop."""

import asyncio
import os
import signal
import threading
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager, nullcontext

import aiohttp
import structlog

from mxfleet.config import Fleet
from mxfleet.fleet.member import Member
from mxfleet.fleet.shared import Shared, enabled
from mxfleet.store.database import open_database

GRACE = 3.0  # For running turns to finish.
LAST_MOMENT = 4.5  # A stop takes less than five seconds, come what may.

log = structlog.get_logger()


def runnable(fleet: Fleet) -> list[str]:
    """An agent without an account has work here only if another may ask it."""
    agents = enabled(fleet)
    asked = {name for agent in agents for tool in agent.tools for name in tool.agents}
    return [agent.id for agent in agents if agent.matrix or agent.id in asked]


async def launch(fleet: Fleet, agent_ids: Collection[str]) -> None:
    stop = _stop_on_signals()
    # Every agent holds a long poll open, so a limit on connections would make requests queue.
    connector = aiohttp.TCPConnector(limit=0)
    async with (
        aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as http,
        open_database(fleet.data) as database,
        _server(shared := Shared(fleet, database, http), agent_ids),
        asyncio.TaskGroup() as owner,
    ):
        members = [Member(agent_id, shared, owner) for agent_id in agent_ids]
        await stop.wait()
        log.info("stopping")
        await asyncio.gather(*(member.stop(GRACE) for member in members))


def _server(shared: Shared, agent_ids: Collection[str]) -> AbstractAsyncContextManager[None]:
    if not shared.fleet.listen:
        for agent_id in agent_ids:
            if shared.fleet.agents[agent_id].webhooks:
                log.warning("webhooks are off; set http.listen in fleet.yaml", agent=agent_id)
        return nullcontext()
    from mxfleet.fleet.server import open_server

    return open_server(shared.fleet.listen, shared, agent_ids)


def _stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()

    def signalled() -> None:
        stop.set()
        # A thread that is stuck in a plugin must not keep the process alive. The journal makes it
        # safe to leave at any point.
        last_resort = threading.Timer(LAST_MOMENT, os._exit, [0])
        last_resort.daemon = True
        last_resort.start()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signalled)
    return stop

"""Runs a fleet's agents in one event loop, until a signal says to stop."""

import asyncio
import gc
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack, suppress

import structlog

from mxfleet import net
from mxfleet.config import Fleet
from mxfleet.fleet.assembly.fleet_context import FleetContext
from mxfleet.fleet.cluster.ownership import open_ownership
from mxfleet.fleet.process.log_setup import Output
from mxfleet.fleet.process.loop_watchdog import LoopWatchdog
from mxfleet.fleet.process.signals import Signals
from mxfleet.fleet.supervision.heartbeat import Heartbeat
from mxfleet.fleet.supervision.supervisor import Supervisor
from mxfleet.store.database import Database, Unreachable, open_database

GRACE = 3.0  # For running turns to finish.
OPEN_FILES = 16_384  # An agent holds five or six, and the usual limit is 1,024.

log = structlog.get_logger()


async def launch(
    fleet: Fleet,
    chosen: Collection[str],
    output: Output,
    signals: Signals,
    ready: Callable[[], None],
    patience: float,
) -> None:
    """`chosen` are the only agents to run, if there are any. `ready` comes once it takes wishes.

    `patience` is how long to wait for a database server that is not up yet.
    """
    stop, stalls = signals.attach(), LoopWatchdog()
    _allow_more_files()
    _tune_python()
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        http = await enter(net.session())
        database = await _reach_database(fleet, stack, patience)
        ownership, owner = await enter(open_ownership(database)), asyncio.TaskGroup()
        supervisor = Supervisor(
            FleetContext(fleet, database, http), chosen, output, ownership, owner
        )
        signals.on(signal.SIGHUP, supervisor.reload)
        heartbeat = Heartbeat(supervisor)
        await supervisor.recall()
        if fleet.listen:
            from mxfleet.fleet.http.server import open_server

            await enter(open_server(fleet.listen, heartbeat, stalls))
        async with owner:
            await supervisor.arrange()
            await heartbeat.save()
            chores = [
                owner.create_task(c) for c in (supervisor.keep(), heartbeat.keep(), stalls.watch())
            ]
            log.info("launched", pid=os.getpid(), agents=len(supervisor.offers))
            ready()
            await stop.wait()
            log.info("stopping")
            for chore in chores:
                chore.cancel()
            for member in supervisor.members.values():
                member.stop(GRACE)


async def _reach_database(fleet: Fleet, stack: AsyncExitStack, patience: float) -> Database:
    deadline = time.monotonic() + patience
    while True:
        try:
            return await stack.enter_async_context(open_database(fleet.data, fleet.postgres))
        except Unreachable as error:
            if time.monotonic() > deadline:
                raise
            log.warning("waiting for the database", cause=str(error))
            await asyncio.sleep(2)


def _tune_python() -> None:
    gc.collect()
    gc.freeze()  # What has been imported lives for good, so no collection need look at it.
    gc.set_threshold(2000)  # The command line had put collections off.
    # The store's thread needs the GIL after every statement, and must not wait 5 ms each time.
    sys.setswitchinterval(0.0005)


def _allow_more_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

"""Lets a command use an agent's crypto store while no launcher anywhere runs that agent."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from mxfleet.fleet.process.lock import AlreadyRunning, agent_lock
from mxfleet.store.database import Database, StoreError
from mxfleet.store.leases import RENEW_INTERVAL, Leases


@asynccontextmanager
async def borrow_agent(data: Path, agent_id: str, database: Database) -> AsyncIterator[Database]:
    """Lock or lease the agent, and yield the database handle to use. Raises `AlreadyRunning`."""
    if not database.shared:
        with agent_lock(data, agent_id):
            yield database
        return
    async with Leases(database) as leases:

        async def keep_renewing() -> None:
            while True:
                await asyncio.sleep(RENEW_INTERVAL)
                # If the error persists, the lease expires and writes fail.
                with suppress(StoreError):
                    await leases.renew([])

        await leases.renew([])
        if not (taken := await leases.take([agent_id])):
            raise AlreadyRunning(f"{agent_id} is already running")
        renewing = asyncio.create_task(keep_renewing())
        try:
            yield taken[0].database
        finally:
            renewing.cancel()
            await asyncio.wait([renewing])

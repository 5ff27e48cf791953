"""Pages when an incident's timer is due."""

import asyncio
from functools import partial
from typing import NoReturn

from mxfleet.core.incidents import lifecycle, upkeep
from mxfleet.runtime.active_turn import retry_until_stored
from mxfleet.runtime.incidents.changes import incidents_of, update
from mxfleet.runtime.timer import LONGEST_SLEEP
from mxfleet.runtime.worker import Worker
from mxfleet.store import restores

# Another launcher may store an incident, so the timers are polled.
POLL_EVERY = 1.0
BACKLOG_WAIT = 2.0  # For an `!ack` that was sent during the downtime to act first.
AT_ONCE = 20


async def keep_timers(worker: Worker) -> NoReturn:
    """Advance the agent's incidents as they become due, until cancelled."""
    awake_since = worker.context.clock()
    await asyncio.sleep(BACKLOG_WAIT)
    while True:
        if not await retry_until_stored(partial(_advance_due, worker, awake_since)):
            await asyncio.sleep(POLL_EVERY if worker.context.agent.webhooks else LONGEST_SLEEP)


async def _advance_due(worker: Worker, awake_since: float) -> bool:
    context, now = worker.context, worker.context.clock()
    advance = partial(lifecycle.advance, context.agent, now=now, awake_since=awake_since)
    due = await incidents_of(context).due(now, AT_ONCE)
    restored_at = await restores.last(context.database) if due else None
    for incident in due:
        decide = advance
        if restored_at and incident.due_at and incident.due_at <= restored_at <= now:
            decide = partial(upkeep.skipped, context.agent, restored_at=restored_at, now=now)
        await update(context, worker.submit, incident.id, decide)
    return bool(due)

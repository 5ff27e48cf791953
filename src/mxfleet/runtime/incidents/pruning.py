"""Closes the incidents whose end will never be reported, so that none stays open for ever."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from mxfleet.core.incidents import upkeep
from mxfleet.core.incidents.lifecycle import Change
from mxfleet.core.values.incident import Incident
from mxfleet.core.webhooks.alertmanager import KEEP_FIRING
from mxfleet.core.wording import timeline as say
from mxfleet.runtime.housekeeping import ERASE_EVERY
from mxfleet.runtime.incidents.changes import attempt, update
from mxfleet.runtime.worker import Worker
from mxfleet.store import alerts, incident_upkeep
from mxfleet.store.kv import KVStore

MOST_EDITS = 20  # In one pass. More would hold up new alerts under the homeserver's rate limit.


async def keep_closing(worker: Worker) -> NoReturn:
    """Close lost incidents at the start, and then every hour."""
    while True:
        await attempt("closing", partial(close_lost, worker))
        await asyncio.sleep(ERASE_EVERY)


async def close_lost(worker: Worker) -> None:
    """Close each incident whose webhook was removed, or whose alerts have all been forgotten."""
    context, count = worker.context, 0
    database, agent, now = context.database, context.agent, context.clock()
    hooks = {hook.name for hook in agent.webhooks if hook.kind == "alertmanager"}
    notes = await alerts.firing_notes(database, agent.id, now)
    async for incident in incident_upkeep.each_open(database, agent.id):
        if incident.hook not in hooks:
            why = say.HOOK_REMOVED(agent.language)
        elif now - incident.opened_at > KEEP_FIRING and incident.id not in notes:
            why = say.NOT_HEARD_OF(agent.language, days=KEEP_FIRING // 86400)
        else:
            continue
        if names := notes.get(incident.id):  # So that it is posted again if the webhook returns.
            await KVStore(database, agent.id).change(dict.fromkeys(names))
        close = partial(upkeep.closed, agent, why=why, now=now)
        decide = close if count < MOST_EDITS else partial(_without_turns, close)
        await update(context, worker.submit, incident.id, decide)
        count += 1


def _without_turns(
    decide: Callable[[Incident], Change | None], incident: Incident
) -> Change | None:
    change = decide(incident)
    return change and Change(change.incident)

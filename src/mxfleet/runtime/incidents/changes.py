"""Changes a stored incident, although a webhook, a timer and people may all do so at once."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog

from mxfleet.core.incidents.lifecycle import Change
from mxfleet.core.values.incident import Incident
from mxfleet.runtime.active_turn import Submit, retry_until_stored
from mxfleet.runtime.agent_context import AgentContext
from mxfleet.store.incidents import Incidents
from mxfleet.store.kv import Outdated

log = structlog.get_logger()


async def attempt(task: str, work: Callable[[], Awaitable[object]]) -> bool:
    """Do background work. If it raises, log that and return False, so the agent keeps running."""
    try:
        await retry_until_stored(work)
    except Exception:
        log.exception("work on incidents failed, and will be tried again", task=task)
        return False
    return True


def incidents_of(context: AgentContext) -> Incidents:
    """The agent's stored incidents."""
    return Incidents(context.database, context.agent.id)


async def update(
    context: AgentContext,
    submit: Submit,
    incident_id: str,
    decide: Callable[[Incident], Change | None],
) -> Incident | None:
    """Store what `decide` makes of the current incident, and return the incident as it then is.

    If someone else changes it first, `decide` is asked again.
    """
    while incident := await incidents_of(context).get(incident_id):
        if not (change := decide(incident)):
            return incident
        with suppress(Outdated):
            await submit(change.turns, {}, [change.incident])
            return change.incident
    return None

"""Adds a room's open alerts to the answer to `!status`."""

from mxfleet.core.incidents import open_list
from mxfleet.core.wording.rollouts import IDLE
from mxfleet.runtime.agent_context import AgentContext
from mxfleet.runtime.incidents.changes import incidents_of


async def with_alerts(report: str, context: AgentContext, room: str) -> str:
    """Return the report with the alerts after it, or in its place if it has nothing to list."""
    stored, language = incidents_of(context), context.agent.language
    if not (shown := await stored.most_urgent_in(room, open_list.MOST_ROWS)):
        return report
    alerts = open_list.section(shown, await stored.count_open_in(room), language, context.clock())
    return alerts if report == IDLE(language) else f"{report}\n\n{alerts}"

"""Posts a graph and the host's last commands under a new alert. Nobody can type this command."""

from datetime import datetime
from itertools import islice

import structlog

from mxfleet.concurrency import until_cancelled
from mxfleet.core.incidents import lifecycle
from mxfleet.core.policy import audit_report
from mxfleet.core.values.incident import Incident
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.core.wording import graphs as say
from mxfleet.runtime.agent_context import AgentContext
from mxfleet.runtime.commands import QUIET, Invocation
from mxfleet.runtime.incidents.changes import incidents_of
from mxfleet.runtime.incidents.graphs import Wanted, post_graph
from mxfleet.store import audit_index

MAX_WAITING = 10  # Alerts whose context is being made or waits to be sent. Further ones get none.
COMMANDS_SHOWN = 3
ENTRIES_SEARCHED = 200

log = structlog.get_logger()


async def run(call: Invocation) -> Outcome:
    """Post the picture, and return one message with everything else."""
    active, context = call.active, call.active.context
    if _crowded(call):
        log.info("too many alerts at once, so one gets no graph or last commands", alert=call.args)
        return QUIET
    incident = await incidents_of(context).get(call.args)
    if not incident or not active.turn.announcement:
        return QUIET
    parts = [await _last_commands(context, incident)]
    if lifecycle.has_graph(context.agent, incident):
        work = post_graph(call, Wanted(incident.query, incident=incident))
        if not isinstance(graph := await until_cancelled(active.cancelled, work), Outcome):
            return QUIET
        parts.insert(0, graph.why and say.NO_GRAPH(context.agent.language, why=graph.why))
        parts.insert(0, graph.text)
    return Outcome(Status.OK, "\n\n".join(filter(None, parts)))


def _crowded(call: Invocation) -> bool:
    """Whether enough earlier turns of this kind are unfinished. Those that gave up end at once."""
    own = call.active.turn
    earlier = (
        other
        for other in call.shared.turns
        if other.begun and not other.closed and other.turn.id < own.id
        if other.turn.priority is own.priority
    )
    return len(list(islice(earlier, MAX_WAITING))) == MAX_WAITING


async def _last_commands(context: AgentContext, incident: Incident) -> str:
    """What ran on the alert's hosts before it arrived, as far as its room may see that."""
    if not (hosts := frozenset(incident.hosts[: audit_report.MOST_TARGETS])):
        return ""
    viewer = audit_report.Viewer(context.agent.id, "", hosts, incident.room, only=hosts)
    ran = [
        record
        for record in await audit_index.latest(context.database, viewer, ENTRIES_SEARCHED)
        if record.event in ("finished", "unknown") and record.status is not Status.SKIPPED
        if record.trigger != incident.id
        if datetime.fromisoformat(record.time).timestamp() <= incident.opened_at
    ]
    language = context.agent.language
    return (
        f"{say.LAST_RAN(language)}\n{audit_report.report(ran[-COMMANDS_SHOWN:], language)}"
        if ran
        else ""
    )

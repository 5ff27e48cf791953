"""`!graph`, which draws a PromQL query or an alert's own."""

from dataclasses import replace

from mxfleet.concurrency import until_cancelled
from mxfleet.core.graphs import promql
from mxfleet.core.turn.tool_step import cancellation
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.core.wording import graphs as say
from mxfleet.runtime.commands import Invocation
from mxfleet.runtime.incidents import requests
from mxfleet.runtime.incidents.graphs import Wanted, post_graph


async def run(call: Invocation) -> Outcome | None:
    """Post the graph, unless the sender cancels it first."""
    active, language = call.active, call.active.context.agent.language
    seconds, query = promql.duration_and_query(call.args)
    incident = None if query else await requests.meant(call)
    if isinstance(incident, Outcome):
        return replace(
            incident, why=incident.why and f"{incident.why} {say.GIVE_A_QUERY(language)}"
        )
    if not await requests.permitted(call):
        return None
    if seconds is not None and not 1 <= seconds <= promql.MAX_DAYS * 86400:
        return Outcome(Status.REFUSED, why=say.BAD_DURATION(language, days=promql.MAX_DAYS))
    if incident and not (query := incident.query):
        return Outcome(Status.REFUSED, why=say.NO_QUERY(language, title=incident.title))
    async with active.context.chat.busy(active.turn.conversation):
        with active.running():
            work = post_graph(call, Wanted(query, seconds, incident))
            outcome = await until_cancelled(active.cancelled, work)
    return outcome if isinstance(outcome, Outcome) else cancellation(active.turn, language)

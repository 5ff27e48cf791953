"""Queries Prometheus, draws the result and posts the picture in a turn's conversation."""

import asyncio
from dataclasses import dataclass

from mxfleet.child import ChildFailed
from mxfleet.core.graphs import promql
from mxfleet.core.graphs.chart import chart, ranked, started
from mxfleet.core.ports import Undeliverable
from mxfleet.core.text import markdown
from mxfleet.core.text.command_parser import one_line
from mxfleet.core.text.units import duration, file_size
from mxfleet.core.values import places
from mxfleet.core.values.graph import Chart, Window
from mxfleet.core.values.incident import Incident
from mxfleet.core.values.messages import File
from mxfleet.core.values.monitoring import Service
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.core.wording import graphs as say
from mxfleet.core.wording.targets import FILE_NOT_SENT
from mxfleet.monitoring import drawing, prometheus
from mxfleet.monitoring.api import ServiceError
from mxfleet.runtime.agent_context import AgentContext
from mxfleet.runtime.commands import Invocation

STEPS = 200  # About two pixels each on a phone.
USUAL_SECONDS = 3600
FILE_NAME = "graph.png"


@dataclass(frozen=True)
class Wanted:
    """What to draw. With an incident, the query is that incident's."""

    query: str
    seconds: float | None = None
    incident: Incident | None = None


async def post_graph(call: Invocation, wanted: Wanted) -> Outcome:
    """Post the picture. The outcome's text has the names that the picture cannot show.

    The picture is sent before the outcome is recorded, so after a crash it is drawn again. Its key
    then keeps it from appearing twice.
    """
    active, context, language = call.active, call.active.context, call.active.context.agent.language
    if not (service := context.agent.monitoring.prometheus):
        return Outcome(Status.REFUSED, why=say.NO_PROMETHEUS(language))
    if len(wanted.query) > promql.MAX_QUERY:
        return Outcome(Status.REFUSED, why=say.QUERY_TOO_LONG(language, count=promql.MAX_QUERY))
    if not drawing.installed():
        return Outcome(Status.FAILED, why=say.NO_EXTRA(language))
    try:
        drawn = await _chart(context, service, wanted)
        picture = await drawing.draw(drawn)
    except ServiceError as error:
        status = Status.REFUSED if isinstance(error, prometheus.TooLarge) else Status.FAILED
        return Outcome(status, why=context.mask(error.why(language)))
    except TimeoutError:
        why = say.DRAWING_TOO_SLOW(language, duration=duration(drawing.TIMEOUT))
        return Outcome(Status.FAILED, why=why)
    except ChildFailed as error:
        cause = one_line(context.mask(str(error)), 200)
        return Outcome(Status.FAILED, why=say.DRAWING_FAILED(language, cause=cause))
    file, key = File(FILE_NAME, "image/png", picture.png), active.key(places.file(call.place))
    try:
        turn = active.turn
        await context.chat.send_file(turn.conversation, file, key, priority=turn.priority)
    except Undeliverable:
        why = FILE_NOT_SENT(language, name=file.name, size=file_size(len(file.data)))
        return Outcome(Status.FAILED, why=why)
    names = [f"{at + 1}\\. {markdown.code(drawn.lines[at].name)}" for at in picture.unreadable]
    return Outcome(Status.OK, "\n".join([say.FULL_NAMES(language), *names]) if names else "")


async def _chart(context: AgentContext, service: Service, wanted: Wanted) -> Chart:
    now, incident, query = context.clock(), wanted.incident, wanted.query
    start = started(incident) if incident else None
    # An alert's graph also shows what led up to it.
    usual = max(USUAL_SECONDS, 1.5 * (now - start) if start else 0)
    window = Window.ending(now, wanted.seconds or min(usual, promql.MAX_DAYS * 86400), STEPS)
    threshold = promql.threshold_of(query) if incident else None
    try:
        series = await prometheus.query(
            service, threshold.expression if threshold else query, window
        )
    except prometheus.TooLarge:
        if not threshold:
            raise
        series = await prometheus.query(service, query, window)  # Only those that crossed it.
    order = await asyncio.to_thread(ranked, series, incident.alerts if incident else (), threshold)
    return chart(query, window, order, context.mask, context.agent.language, threshold, start)

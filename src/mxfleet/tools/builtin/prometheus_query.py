"""The `prometheus_query` tool."""

import asyncio
import json
import time
from datetime import UTC, datetime

from mxfleet.core.graphs import promql
from mxfleet.core.graphs.chart import NAME, ranked
from mxfleet.core.ports import CallContext
from mxfleet.core.text.command_parser import one_line
from mxfleet.core.values import schema
from mxfleet.core.values.graph import Series, Window
from mxfleet.core.values.tool_calls import Json, Outcome, Status
from mxfleet.core.wording import graphs as say
from mxfleet.tools.builtin.base import BuiltInTool, Declaration
from mxfleet.tools.text import clean

STEPS = 30
MAX_CHARACTERS = 8000
MAX_NAME = 600  # Characters of one series' labels.


async def _run(tool: BuiltInTool, arguments: Json, context: CallContext) -> Outcome:
    from mxfleet.monitoring import api, prometheus

    assert tool.monitoring.prometheus  # The config has checked it.
    window = None
    if typed := arguments.get("range"):
        seconds, rest = promql.duration_and_query(typed)
        if rest or not seconds or not 1 <= seconds <= promql.MAX_DAYS * 86400:
            return tool.error(Status.FAILED, say.BAD_DURATION, days=promql.MAX_DAYS)
        window = Window.ending(time.time(), seconds, STEPS)
    try:
        series = await prometheus.query(tool.monitoring.prometheus, arguments["query"], window)
    except api.ServiceError as error:
        return Outcome(Status.FAILED, why=tool.mask(error.why(tool.language)))
    order = [each for each, _ in await asyncio.to_thread(ranked, series)]
    return Outcome(Status.OK, _report(tool, order, window))


def _report(tool: BuiltInTool, series: list[Series], window: Window | None) -> str:
    """One line for each series, for as many whole series as fit."""
    if not series:
        return say.NO_SERIES(tool.language)
    lines, size = [], 0
    for each in series:
        line = f"{_name(tool, each)} {_values(tool, each, window)}"
        if (size := size + len(line) + 1) > MAX_CHARACTERS:
            break
        lines.append(line)
    if left_out := len(series) - len(lines):
        lines.append(say.SERIES_LEFT_OUT(tool.language, count=left_out, total=len(series)))
    return "\n".join(lines)


def _name(tool: BuiltInTool, series: Series) -> str:
    """The series as PromQL would select it. Quoting would hide a secret, so masking comes first."""
    pairs = (
        f"{key}={json.dumps(tool.mask(clean(value)), ensure_ascii=False)}"
        for key, value in series.labels.items()
        if key != NAME
    )
    return one_line(tool.mask(f"{series.labels.get(NAME, '')}{{{', '.join(pairs)}}}"), MAX_NAME)


def _values(tool: BuiltInTool, series: Series, window: Window | None) -> str:
    if not window and len(series.points) == 1:
        return f"{series.points[0][1]:.12g}"
    # A selector such as `up[1h]` returns every sample, so only its latest ones are kept.
    points, shown, day = series.points[-STEPS - 1 :], [], ""
    if left_out := len(series.points) - len(points):
        shown.append(say.POINTS_LEFT_OUT(tool.language, count=left_out))
    for at, value in points:
        date, clock = f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}".split()
        shown.append(f"{'' if date == day else date + 'T'}{clock}Z={value:.12g}")
        day = date
    return ", ".join(shown)


_QUERY = schema.text("A PromQL expression.", promql.MAX_QUERY)
_RANGE = schema.text(
    f"How far to look back, such as 30m or 2d, for about {STEPS} values of each series."
    " Leave it out for the current values.",
    30,
)
TOOL = Declaration(
    schema.arguments(query=_QUERY, range=_RANGE, optional=["range"]),
    "Get metrics from Prometheus. Long results are cut, so aggregate with sum or topk.",
    _run,
    read_only=True,
    preload="mxfleet.monitoring.prometheus",
)

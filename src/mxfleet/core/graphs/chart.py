"""Chooses which series a chart shows, and names them."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache
from statistics import median_low

from mxfleet.core.graphs.promql import Threshold
from mxfleet.core.text import markdown
from mxfleet.core.text.command_parser import one_line
from mxfleet.core.values.graph import Chart, Line, Mark, Series, Window
from mxfleet.core.values.incident import Incident, Member
from mxfleet.core.wording import Language, Sentence
from mxfleet.core.wording import graphs as say

MAX_LINES = 6  # More cannot be told apart on a phone.
MAX_TEXT = 300  # Characters of a title or a name.
NAME = "__name__"


def started(incident: Incident) -> float:
    """When the incident's first alert began. A sender's time is not believed if it is later."""
    return min([incident.opened_at, *(each.starts for each in incident.alerts if each.starts > 0)])


def ranked(
    series: Sequence[Series], alerts: Sequence[Member] = (), threshold: Threshold | None = None
) -> list[tuple[Series, bool]]:
    """Order series by how much they matter, and say which belong to the alerts.

    First come the alerts' own, then those that cross the threshold, then those that stray furthest
    from the usual value. That finds the one `up` of 0 as well as the one disk that is full.
    """
    values = [each.finite for each in series]
    usual = median_low([median_low(each) for each in values if each] or [0])
    is_own, is_firing = _among(alerts), _among([each for each in alerts if each.firing])

    def weight(at: int) -> tuple[object, ...]:
        crosses = bool(threshold and any(map(threshold.crossed_by, values[at])))
        strays = max(max(values[at]) - usual, usual - min(values[at])) if values[at] else -1
        return is_firing(series[at]), is_own(series[at]), crosses, strays

    order = sorted(range(len(series)), key=weight, reverse=True)
    return [(series[at], is_own(series[at])) for at in order]


def _among(alerts: Sequence[Member]) -> Callable[[Series], bool]:
    """An alert has the labels of its series, without the metric's name, and those of its rule."""

    @cache
    def values_of(keys: tuple[str, ...]) -> set[tuple[str | None, ...]]:
        return {tuple(map(each.labels.get, keys)) for each in alerts}

    def test(series: Series) -> bool:
        keys = tuple(key for key in series.labels if key != NAME)
        return tuple(series.labels[key] for key in keys) in values_of(keys)

    return test


def chart(
    query: str,
    window: Window,
    series: Sequence[tuple[Series, bool]],
    mask: Callable[[str], str],
    language: Language,
    threshold: Threshold | None = None,
    start: float | None = None,
) -> Chart:
    """Make the chart of the first few `ranked` series."""

    def plain(sentence: Sentence, **values: object) -> str:
        return markdown.plain(sentence(language, **values))

    def shown(text: str) -> str:
        return one_line(mask(text), MAX_TEXT)

    kept, notes = series[:MAX_LINES], []
    names = _names([each for each, _ in kept], mask)
    lines = (
        Line(shown(name or query), each.points, own)
        for name, (each, own) in zip(names, kept, strict=True)
    )
    if left_out := len(series) - len(kept):
        notes.append(plain(say.LEFT_OUT, count=left_out, total=len(series)))
    if skipped := sum(len(each.points) - len(each.finite) for each, _ in kept):
        notes.append(plain(say.NOT_FINITE, count=skipped))
    limit = began = None
    if threshold:
        rule = f"{threshold.comparison} {threshold.value:.12g}"
        limit = Mark(threshold.value, plain(say.THRESHOLD, rule=rule))
    if start is not None and window.start <= start <= window.end:
        began = Mark(start, plain(say.STARTED, time=f"{datetime.fromtimestamp(start, UTC):%H:%M}"))
    empty = "" if any(each.finite for each, _ in kept) else plain(say.NO_DATA)
    return Chart(shown(query), window, tuple(lines), limit, began, tuple(notes), empty)


def _names(series: Sequence[Series], mask: Callable[[str], str]) -> list[str]:
    """Name each series by the labels that tell it apart from the others, or else by all."""

    def name(labels: dict[str, str]) -> str:
        pairs = (f"{key}={mask(value)}" for key, value in labels.items() if key != NAME)
        return " ".join(filter(None, [labels.get(NAME), *pairs]))

    def differs(key: str) -> bool:
        return len({each.labels.get(key) for each in series}) > 1

    return [
        name({key: value for key, value in each.labels.items() if differs(key)})
        or name({key: value for key, value in each.labels.items() if key != NAME})
        or each.labels.get(NAME, "")
        for each in series
    ]

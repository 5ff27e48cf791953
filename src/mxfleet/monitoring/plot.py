"""Turns a chart into a PNG with matplotlib. Only the child process of `drawing` imports this.

The picture is 800 pixels wide, and its text is 12 pixels high when a phone shows it at 400.
"""

import textwrap
from collections.abc import Sequence
from datetime import UTC, datetime
from io import BytesIO
from math import ceil, floor, isfinite, log10, nan
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from mxfleet.core.values.graph import Chart, Line, Picture, Window

# Lengths are in pixels.
DPI, WIDTH, PLOT_HEIGHT, MARGIN, ROW, SWATCH = 200, 800, 380, 20, 34, 56
FONT = FontProperties(family="DejaVu Sans", size=9)
# From Okabe and Ito's palette, which suits colour-blind readers.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#000000")
THRESHOLD = {"color": "#d62728", "linestyle": "--", "linewidth": 1.1}
START = {"color": "#555555", "linestyle": ":", "linewidth": 1.4}
PREFIXES = {0: "", 3: "k", 6: "M", 9: "G", 12: "T"}
MINUTE, HOUR, DAY = 60, 3600, 86400
TICK_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(n * MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * HOUR for n in (1, 2, 3, 6, 12)),
    *(n * DAY for n in (1, 2, 4, 7, 14, 28)),
)

_ruler: Any = RendererAgg(1, 1, DPI)  # type: ignore[no-untyped-call]


def plot(chart: Chart) -> Picture:
    """Draw the title, the axes, the legend and the notes, from top to bottom."""
    matplotlib.rcParams.update({"text.parse_math": False, "font.size": FONT.get_size()})
    names = [
        _fitted(each.name, WIDTH - 2 * MARGIN - SWATCH - _width("6. ")) for each in chart.lines
    ]
    unreadable = tuple(
        at
        for at, (name, line) in enumerate(zip(names, chart.lines, strict=True))
        if name != line.name
    )
    if unreadable:  # A message then gives them in full, by number.
        names = [f"{at + 1}. {name}" for at, name in enumerate(names)]
    styles = [_style(at, line) for at, line in enumerate(chart.lines)]
    legend = list(zip(names, styles, strict=True))
    legend += [(m.name, s) for m, s in ((chart.threshold, THRESHOLD), (chart.start, START)) if m]
    title = _title(chart.title)
    below = MARGIN + ROW * (len(legend) + len(chart.notes) + 2) + 16
    height = below + PLOT_HEIGHT + ROW * len(title) + 2 * MARGIN
    figure = Figure((WIDTH / DPI, height / DPI), DPI)

    def write(x: float, y: float, text: str, **style: Any) -> None:
        figure.text(x / WIDTH, y / height, text, va="baseline", **style)

    for row, text in enumerate(title):
        write(MARGIN, height - MARGIN - ROW * row - 22, text)
    axes = figure.add_subplot()
    left = 2 * MARGIN + _values(axes, chart, styles)
    right = WIDTH - 2 * MARGIN
    axes.set_position((left / WIDTH, below / height, (right - left) / WIDTH, PLOT_HEIGHT / height))
    _times(axes, chart, right - left)
    y = below - 2 * ROW - 4
    write(right, y, _span(chart.window), ha="right", color="#555555")
    for name, style in legend:
        y -= ROW
        ends = [MARGIN / WIDTH, (MARGIN + SWATCH - 14) / WIDTH]
        figure.add_artist(Line2D(ends, [(y + 8) / height] * 2, **style))
        write(MARGIN + SWATCH, y, name)
    for note in chart.notes:
        y -= ROW
        write(MARGIN, y, note, weight="bold")
    FigureCanvasAgg(figure).print_png(png := BytesIO())  # type: ignore[no-untyped-call]
    return Picture(png.getvalue(), unreadable)


def _style(at: int, line: Line) -> dict[str, Any]:
    return {"color": COLOURS[at], "linewidth": 2.0 if line.own else 1.2, "zorder": 10 - at}


def _values(axes: Axes, chart: Chart, styles: Sequence[dict[str, Any]]) -> float:
    """Draw the lines and the vertical axis, and return the width of its labels."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e4e4", linewidth=0.5)
    if chart.empty:
        axes.text(0.5, 0.5, chart.empty, size=14, ha="center", transform=axes.transAxes)
        axes.set_yticks([])
        return MARGIN
    values = [value for line in chart.lines for _, value in line.points if isfinite(value)]
    values += [chart.threshold.at] if chart.threshold else []
    # Values are scaled first, because matplotlib overflows near the limits of a float.
    largest = max(map(abs, values)) or 1
    power = 0 if 0.001 <= largest < 10_000 else max(-306, 3 * floor(log10(largest) / 3))
    unit = 10.0**power
    for line, style in zip(chart.lines, styles, strict=True):
        times, scaled = _with_gaps(line, chart.window, unit)
        known = [False, *map(isfinite, scaled), False]
        alone = [at for at in range(len(scaled)) if known[at : at + 3] == [False, True, False]]
        axes.plot(
            times, scaled, marker="o", markersize=3.5, markevery=alone, clip_on=False, **style
        )
    if chart.threshold:
        axes.axhline(chart.threshold.at / unit, **THRESHOLD)  # type: ignore[arg-type]
    low, high = min(values) / unit, max(values) / unit
    flat = high - low <= 1e-9 * largest / unit
    room = (abs(high) * 0.1 or 1) if flat else (high - low) * 0.06
    low, high = low - room, high + room
    steps = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
    decimals = max(0, ceil(-log10(steps[1] - steps[0]) - 0.01))
    ticks, suffix = [t for t in steps if low <= t <= high], PREFIXES.get(power, f"e{power}")
    labels = [f"{t:.{decimals}f}{suffix}" if round(t, decimals) else "0" for t in ticks]
    axes.set_yticks(ticks, labels)
    axes.set_ylim(low, high)
    return max(map(_width, labels), default=0)


def _with_gaps(line: Line, window: Window, unit: float) -> tuple[list[float], list[float]]:
    """The line's times and values, with a NaN wherever no stroke may join two points."""
    times: list[float] = []
    values: list[float] = []
    for at, value in line.points:
        if times and at - times[-1] > 1.5 * window.step:
            times.append(at)
            values.append(nan)
        times.append(at)
        values.append(value / unit if isfinite(value) else nan)
    return times, values


def _times(axes: Axes, chart: Chart, width: float) -> None:
    """Draw the time axis, with as many round times as fit, and the alert's start."""
    start, end = chart.window.start, chart.window.end
    for step in TICK_STEPS:
        form = "%H:%M:%S" if step < MINUTE else "%H:%M" if step < DAY else "%d %b"
        if step / (end - start) * width > _width(_time(0, form)) + 30:
            break
    # A label at the very end would run off the picture.
    last = end - max(0, _width(_time(0, form)) / 2 - 1.5 * MARGIN) / width * (end - start)
    ticks = range(ceil(start / step) * step, floor(last) + 1, step)
    axes.set_xticks(ticks, [_time(at, form if at % DAY else "%d %b") for at in ticks])
    if chart.start:
        axes.axvline(chart.start.at, clip_on=False, zorder=11, **START)  # type: ignore[arg-type]
    axes.set_xlim(start, end)


def _span(window: Window) -> str:
    first, last = (_time(at, "%Y-%m-%d %H:%M") for at in (window.start, window.end))
    return f"{first} – {last[11:] if first[:10] == last[:10] else last[5:]} UTC"


def _time(at: float, form: str) -> str:
    return datetime.fromtimestamp(at, UTC).strftime(form)


def _title(text: str) -> list[str]:
    """Wrap the text to two rows."""
    first, *rest = textwrap.wrap(text, 52, drop_whitespace=False, break_on_hyphens=False) or [""]
    rows = filter(None, (first.strip(), "".join(rest).strip()))
    return [_fitted(row, WIDTH - 2 * MARGIN) for row in rows]


def _fitted(text: str, width: float) -> str:
    """Replace what the font lacks, and cut out the middle until the text fits."""
    font = get_font(findfont(FONT))
    text = shown = "".join(each if font.get_char_index(ord(each)) else "□" for each in text)
    keep = min(len(text) // 2, 50)
    while keep > 1 and _width(shown) > width:
        keep -= 1
        shown = f"{text[:keep]}…{text[-keep:]}"
    return shown


def _width(text: str) -> float:
    return float(_ruler.get_text_width_height_descent(text, FONT, ismath=False)[0])

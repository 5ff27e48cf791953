"""Drawing helpers: cells, table rows, paragraphs and sparklines.

All text passes through `plain`, so it cannot act as markup or as a control sequence.
"""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import chop_cells
from rich.text import Text

from mxfleet.core.text.command_parser import visible
from mxfleet.dashboard.styles import ACCENT, QUIET

MAX_LENGTH = 2000  # Characters. No screen shows more in one place.
_BARS = "▁▂▃▄▅▆▇"  # A full block would touch the row above.


@dataclass(frozen=True)
class Column:
    """The heading and layout of a table column."""

    heading: str
    width: int  # For a column that grows, this is the minimum.
    grows: int = 0  # Its share of the spare width.
    right: bool = False
    min_table_width: int = 0  # The column is hidden in a table narrower than this.


def plain(text: str, style: str = "") -> Text:
    """Return styled text with its control characters escaped and no markup interpreted."""
    return Text.assemble((visible(text[:MAX_LENGTH]), style))


def fitted(text: Text, width: int, *, right: bool = False) -> Text:
    """Truncate or pad text to exactly `width` cells."""
    text = text.copy()
    text.truncate(max(1, width), overflow="ellipsis")
    text.align("right" if right else "left", max(1, width))
    return text


def wrap(line: str, width: int) -> list[str]:
    """Wrap a line to `width` cells. Every space is kept, because the line may be a command."""
    parts = textwrap.wrap(visible(line), width, drop_whitespace=False, break_on_hyphens=False)
    return [piece for part in parts for piece in chop_cells(part, width)] or [""]


def paragraph(text: str, width: int, max_lines: int, style: str = "") -> list[Text]:
    """Wrap text to at most `max_lines` lines, ending with an ellipsis if it is cut."""
    lines = [part for line in text[:MAX_LENGTH].split("\n") for part in wrap(line, width)]
    if len(lines) > max_lines:
        lines[max_lines - 1 :] = [f"{lines[max_lines - 1]}…"]
    return [fitted(plain(line.lstrip(), style), width) for line in lines]


def row(columns: Sequence[Column], cells: Sequence[Text | str], width: int) -> Text:
    """Lay out one table row, hiding the columns that do not fit."""
    pairs = zip(columns, cells, strict=True)
    shown = [(each, cell) for each, cell in pairs if width >= each.min_table_width]
    spare = max(0, width + 1 - sum(each.width + 1 for each, _ in shown))
    shares = sum(each.grows for each, _ in shown) or 1
    return Text(" ").join(
        fitted(
            plain(cell) if isinstance(cell, str) else cell,
            each.width + spare * each.grows // shares,
            right=each.right,
        )
        for each, cell in shown
    )


def sparkline(values: Sequence[float], width: int) -> Text:
    """Draw values as bars scaled from zero to their maximum.

    Zero is a dot, so that even the smallest other value is visible.
    """
    size = math.ceil(len(values) / width) or 1
    sums = [sum(values[at : at + size]) for at in range(0, len(values), size)]
    peak, repeat = max(sums, default=0), max(1, width // (len(sums) or 1))

    def bar(value: float) -> tuple[str, str]:
        if value > 0:
            return _BARS[max(1, math.ceil(value / peak * len(_BARS))) - 1] * repeat, ACCENT
        return "·" * repeat, QUIET

    return Text.assemble(*map(bar, sums))


def short(number: int) -> str:
    """Format a number of up to 10**12 in at most six characters."""
    for suffix, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if number >= 10 * size:
            return f"{number / size:.{int(number < 99 * size)}f}{suffix}"
    return str(number)

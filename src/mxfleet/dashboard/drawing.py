"""Cells, tables and sparklines. Whatever is drawn passes through `plain`, and so stays text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text

from mxfleet.core.text.command_parser import visible

GOOD, BUSY, BAD, ACCENT, QUIET = "green", "yellow", "bold red", "cyan", "dim"
LONGEST = 2000  # More than any screen has room for in one place.
_BARS = "▁▂▃▄▅▆▇"  # A full block would run into the row above.


@dataclass(frozen=True)
class Column:
    head: str
    width: int  # The least, for one that grows.
    grows: int = 0  # Its share of the spare room.
    right: bool = False
    needs: int = 0  # A narrower table leaves it out.


def plain(text: str, style: str = "") -> Text:
    return Text.assemble((visible(text[:LONGEST]), style))


def fitted(text: Text, width: int, *, right: bool = False) -> Text:
    text = text.copy()
    text.truncate(max(1, width), overflow="ellipsis")
    text.align("right" if right else "left", max(1, width))
    return text


def row(columns: Sequence[Column], cells: Sequence[Text | str], width: int) -> Text:
    shown = [(each, cell) for each, cell in zip(columns, cells, strict=True) if width >= each.needs]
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
    """From zero to its own peak. Zero is a dot, so that the least of anything shows."""
    size = math.ceil(len(values) / width) or 1
    sums = [sum(values[at : at + size]) for at in range(0, len(values), size)]
    peak, repeat = max(sums, default=0), max(1, width // (len(sums) or 1))
    return Text.assemble(
        *(
            (_BARS[max(1, math.ceil(each / peak * len(_BARS))) - 1] * repeat, ACCENT)
            if each > 0
            else ("·" * repeat, QUIET)
            for each in sums
        )
    )


def short(number: int) -> str:
    """At most six characters, up to a million million."""
    for suffix, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if number >= 10 * size:
            return f"{number / size:.{int(number < 99 * size)}f}{suffix}"
    return str(number)

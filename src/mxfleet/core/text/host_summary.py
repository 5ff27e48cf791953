"""Names many hosts in one short line, for errors and logs, which need not list them all."""

from collections.abc import Sequence

from mxfleet.core.text.host_ranges import label, runs

MAX_ITEMS = 8  # Names and ranges.


def summarize(names: Sequence[str]) -> str:
    """Fold the names into ranges, and only count those after the first few."""
    shown = runs(names)[:MAX_ITEMS]
    rest = len(names) - sum(map(len, shown))
    return ", ".join(map(label, shown)) + (f" and {rest:,} more" if rest else "")

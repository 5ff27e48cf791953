"""Folds a list of host names into ranges, such as `web01–web24`.

The order is kept and nothing is lost, because people approve what the folded list says.
"""

import json
import re
from collections.abc import Iterable

SHORTEST_RANGE = 4  # Fewer names are as easy to read in full.

_NUMBER = re.compile(r"([0-9]{1,18})")
_AMBIGUOUS = re.compile(r'[\s,–"]')


def fold(names: Iterable[str]) -> str:
    """Join the names with commas, and write each run of consecutive ones as `first–last`."""
    return ", ".join(map(label, runs(names)))


def runs(names: Iterable[str]) -> list[list[str]]:
    """Split the names into the items of the folded list: a range's names, or a single name."""
    found: list[list[str]] = []
    counter = None  # Which number in the name the last run counts up.
    for name in names:
        step = _counted_up(found[-1][-1], name) if found else None
        if step is not None and counter in (None, step):
            found[-1].append(name)
            counter = step
        else:
            found.append([name])
            counter = None
    return [
        item
        for run in found
        for item in ([run] if len(run) >= SHORTEST_RANGE else [[name] for name in run])
    ]


def label(run: list[str]) -> str:
    """Write one item of `runs`. A name that could be misread as several is quoted."""
    if len(run) > 1:
        return f"{run[0]}–{run[-1]}"
    return json.dumps(run[0], ensure_ascii=False) if _AMBIGUOUS.search(run[0]) else run[0]


def _counted_up(before: str, after: str) -> int | None:
    """Return the position of the number that goes up by one, if that is the only difference."""
    old, new = _NUMBER.split(before), _NUMBER.split(after)
    if len(old) != len(new) or _AMBIGUOUS.search(before):
        return None
    changed = [at for at in range(len(old)) if old[at] != new[at]]
    if len(changed) != 1 or changed[0] % 2 == 0:
        return None
    number = old[changed[0]]
    return changed[0] if new[changed[0]] == str(int(number) + 1).zfill(len(number)) else None

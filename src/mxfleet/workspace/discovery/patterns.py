"""Tries a model's regexes on a repo. It blocks, and needs a process's main thread to itself."""

import re
import signal
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from mxfleet.workspace.listing import read_listed
from mxfleet.workspace.ranking import SCANNED_BYTES, Scores, best_first, rarity
from mxfleet.workspace.repo import Repo

_ONE_SEARCH = 0.25  # Seconds of CPU, so that a busy machine condemns no pattern.
_ALL_SEARCHES = 3.0  # For one pattern. It has then been through the likeliest files.
_IN_PATH = 2
_FEW = 3  # So few files are a choice, however small the repo.


class _TooSlow(Exception):
    pass


def matches(repo: Repo, files: Sequence[str], patterns: Sequence[str]) -> tuple[Scores, list[str]]:
    """Scores of at most 1, and the patterns that were of use.

    Those are not: what does not compile, backtracks without end, or matches nothing or most files.
    """
    signal.signal(signal.SIGVTALRM, _interrupt)
    live = {pattern: regex for pattern in patterns if (regex := _compiled(pattern))}
    found: dict[str, Scores] = {pattern: {} for pattern in live}
    spent: Scores = defaultdict(float)
    for path in files:
        if not live:
            break
        if (data := read_listed(repo, path, SCANNED_BYTES)) is None:
            continue
        text = data.decode(errors="replace")
        for pattern, regex in list(live.items()):
            began = time.process_time()
            try:
                with _briefly():
                    weight = _IN_PATH if regex.search(path) else int(bool(regex.search(text)))
            except (_TooSlow, MemoryError):
                del live[pattern], found[pattern]
                continue
            if weight:
                found[pattern][path] = weight
            spent[pattern] += time.process_time() - began
            if spent[pattern] > _ALL_SEARCHES:
                del live[pattern]
    useful = [each for each in found if 0 < len(found[each]) <= max(len(files) / 2, _FEW)]
    scores: Scores = defaultdict(float)
    for pattern in useful:
        for path, weight_in_file in found[pattern].items():
            scores[path] += weight_in_file * rarity(len(found[pattern]), len(files))
    # Vague patterns alone must not count for as much as one that singles a file out.
    top = max([rarity(1, len(files) or 1), *scores.values()])
    return best_first({path: score / top for path, score in scores.items()}), useful


def _compiled(pattern: str) -> re.Pattern[str] | None:
    try:
        with _briefly(), warnings.catch_warnings(action="ignore"):
            regex = re.compile(pattern, re.IGNORECASE | re.MULTILINE)
            return None if regex.search("") or regex.search("\0") else regex
    except (re.error, ValueError, OverflowError, RecursionError, MemoryError, _TooSlow):
        return None


@contextmanager
def _briefly() -> Iterator[None]:
    signal.setitimer(signal.ITIMER_VIRTUAL, _ONE_SEARCH)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _interrupt(*_: object) -> NoReturn:
    raise _TooSlow

"""Runs a model's regexes on a repo. It uses signals, so it needs its own process."""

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

_SEARCH_TIMEOUT = 0.25  # CPU seconds, so that a busy machine does not make a pattern look slow.
_PATTERN_TIMEOUT = 3.0  # CPU seconds for one pattern. The most likely files are searched first.
_PATH_WEIGHT = 2
_FEW_FILES = 3  # A pattern may match this many files, even in a very small repo.


class _TooSlow(Exception):
    """One search has used up its CPU time."""


def matches(repo: Repo, files: Sequence[str], patterns: Sequence[str]) -> tuple[Scores, list[str]]:
    """Return scores of at most 1, and the patterns that were useful.

    A pattern is not useful if it is invalid or too slow, or if it matches no file or most files.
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
                with _cpu_limit():
                    weight = _PATH_WEIGHT if regex.search(path) else int(bool(regex.search(text)))
            except (_TooSlow, MemoryError):
                del live[pattern], found[pattern]
                continue
            if weight:
                found[pattern][path] = weight
            spent[pattern] += time.process_time() - began
            if spent[pattern] > _PATTERN_TIMEOUT:
                del live[pattern]
    useful = [each for each in found if 0 < len(found[each]) <= max(len(files) / 2, _FEW_FILES)]
    scores: Scores = defaultdict(float)
    for pattern in useful:
        for path, weight_in_file in found[pattern].items():
            scores[path] += weight_in_file * rarity(len(found[pattern]), len(files))
    # Vague patterns must score less than one that matches a single file.
    top = max([rarity(1, len(files) or 1), *scores.values()])
    return best_first({path: score / top for path, score in scores.items()}), useful


def _compiled(pattern: str) -> re.Pattern[str] | None:
    try:
        with _cpu_limit(), warnings.catch_warnings(action="ignore"):
            regex = re.compile(pattern, re.IGNORECASE | re.MULTILINE)
            return None if regex.search("") or regex.search("\0") else regex
    except (re.error, ValueError, OverflowError, RecursionError, MemoryError, _TooSlow):
        return None


@contextmanager
def _cpu_limit() -> Iterator[None]:
    signal.setitimer(signal.ITIMER_VIRTUAL, _SEARCH_TIMEOUT)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _interrupt(*_: object) -> NoReturn:
    raise _TooSlow

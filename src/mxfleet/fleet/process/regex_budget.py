"""Keeps slow regex matches from adding up, and logs the patterns that run out of time.

Each pattern has a credit of CPU time, and all of them share another. Both refill slowly. A pattern
with no credit left still gets the short time that an ordinary match needs.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import structlog

from mxfleet.core.regex.patterns import LIMIT, Limiter, TooSlow

FREE_SECONDS = 0.0001  # Seconds that every match gets. An ordinary one needs a twentieth of it.
MIN_SHARED = 0.01  # Seconds that slow patterns cannot take from the others.
SHARED_CREDIT = 0.5
REFILL = 0.1  # The part of a credit that comes back each second.
IN_DEBT = 0.1  # The part of the time for a long text that a pattern in debt still gets.
LOG_INTERVAL = 60.0

T = TypeVar("T")

log = structlog.get_logger()


class _Credit:
    def __init__(self, maximum: float) -> None:
        self._maximum, self._left, self._at = maximum, maximum, time.monotonic()

    def left(self) -> float:
        now = time.monotonic()
        self._left = min(self._maximum, self._left + (now - self._at) * REFILL * self._maximum)
        self._at = now
        return self._left

    def spend(self, seconds: float) -> None:
        self._left = max(-self._maximum, self._left - seconds)


class RegexBudget(Limiter):
    """Limits all matches together. Threads share it without a lock: a race costs one timeout."""

    def __init__(self) -> None:
        self._shared = _Credit(SHARED_CREDIT)
        self._own: dict[str, _Credit] = defaultdict(lambda: _Credit(LIMIT))
        self._logged: dict[str, float] = {}

    def run(self, pattern: str, for_length: float, attempt: Callable[[float], T]) -> T:
        """Call `attempt` with the time that the pattern may use. Raises `TooSlow`."""
        own = self._own[pattern]
        credit = min(own.left(), max(self._shared.left(), MIN_SHARED))
        free = FREE_SECONDS + for_length * (1 if credit > 0 else IN_DEBT)
        timeout, began = free + max(credit, 0), time.thread_time()
        try:
            with suppress(TooSlow):
                return attempt(timeout)
            # Other threads used up its time, so try again.
            if time.thread_time() - began < timeout / 2:
                with suppress(TooSlow):
                    return attempt(timeout)
        finally:
            if (over := time.thread_time() - began - free) > 0:
                own.spend(over)
                self._shared.spend(over)
        if credit > 0:  # In debt for a second, or for longer if the text was long.
            own.spend(own.left() + (LIMIT + for_length) * REFILL)
        self._log(pattern)
        raise TooSlow(pattern)

    def _log(self, pattern: str) -> None:
        now = time.monotonic()
        if pattern not in self._logged or now - self._logged[pattern] > LOG_INTERVAL:
            self._logged[pattern] = now  # First, since the log's own mask may be this pattern.
            log.warning("a regex was too slow and timed out; simplify it", pattern=pattern)

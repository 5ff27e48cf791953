"""Runs the regexes that operators write, each under a limit on CPU time.

`re` is not used, because it cannot be interrupted and blocks every thread. The limit is on CPU
time, so that a busy machine or a frozen process does not make a pattern fail.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from mxfleet.core.regex import ecma
from mxfleet.core.regex.syntax import translate

LIMIT = 0.1  # Seconds for one match.
PER_CHARACTER = 2e-6  # Extra seconds for a mask, which reads whole outputs and files.
LONGEST = 3.0  # Seconds, however long the text.

T = TypeVar("T")


class TooSlow(Exception):
    """A pattern ran out of time, so whether it matches is not known."""


@dataclass(frozen=True)
class EcmaPattern:
    """A pattern that only ECMA-262, the dialect of JSON Schema, can read."""

    pattern: str


class Limiter:
    """Gives each match the whole limit. A process that runs agents installs a stricter one."""

    def run(self, pattern: str, for_length: float, attempt: Callable[[float], T]) -> T:
        """Call `attempt` with its timeout. `for_length` is the extra time for a long text."""
        return attempt(LIMIT + for_length)


_limiter = Limiter()


def install(limiter: Limiter) -> None:
    """Use this limiter for every pattern in the process."""
    global _limiter
    _limiter = limiter


def search(pattern: re.Pattern[str], text: str) -> dict[str, str] | None:
    """The named groups of the first match, if there is one. Raises `TooSlow`."""
    found = _run(pattern, "search", text)
    return {name: found[at] or "" for name, at in pattern.groupindex.items()} if found else None


def fits(pattern: re.Pattern[str], text: str) -> bool:
    """Whether the whole text matches. Raises `TooSlow`."""
    return _run(pattern, "fullmatch", text) is not None


def replace(pattern: re.Pattern[str], text: str, by: str) -> str:
    """Replace each match that is not empty. Raises `TooSlow`."""
    extra = min(PER_CHARACTER * len(text), LONGEST - LIMIT)
    return str(_run(pattern, "sub", lambda found: by if found[0] else "", text, for_length=extra))


@lru_cache(4096)
def for_schema(pattern: str) -> re.Pattern[str] | EcmaPattern:
    """Compile a JSON Schema's pattern as Python, or else as ECMA-262. Raises `re.error`."""
    import regex

    try:
        return re.compile(pattern)
    except re.error:
        ecma = EcmaPattern(pattern)
    try:
        _compiled(ecma)
    except (regex.error, ValueError) as error:
        raise re.error(str(error)) from None
    return ecma


def occurs(pattern: re.Pattern[str] | EcmaPattern, text: str) -> bool:
    """Whether any part of the text matches. Raises `TooSlow`."""
    return _run(pattern, "search", text) is not None


def _run(
    pattern: re.Pattern[str] | EcmaPattern, method: str, *arguments: object, for_length: float = 0
) -> Any:
    match = getattr(_compiled(pattern), method)

    def attempt(timeout: float) -> Any:
        try:
            # The timeout counts the whole process's CPU time, so other threads must wait.
            return match(*arguments, timeout=timeout, concurrent=False)
        except (TimeoutError, MemoryError):
            raise TooSlow(pattern.pattern) from None

    return _limiter.run(pattern.pattern, for_length, attempt)


@lru_cache(4096)
def _compiled(pattern: re.Pattern[str] | EcmaPattern) -> object:
    import regex  # Imported here, so that a fleet without patterns does not load it.

    if isinstance(pattern, EcmaPattern):
        return regex.compile(ecma.translate(pattern.pattern), regex.V1, cache_pattern=False)
    return regex.compile(translate(pattern), regex.V1, cache_pattern=False)

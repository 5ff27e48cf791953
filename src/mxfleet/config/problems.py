"""Config errors, worded for the person who will fix them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mxfleet.core.text.command_parser import closest, visible


@dataclass(frozen=True)
class Problem:
    """One error in a config, with the file, line and key where it is."""

    file: str  # Relative to the fleet's folder.
    line: int | None
    key: str
    message: str  # The cause, then the fix. It never contains a secret's value.
    variable: str = ""  # The variable to set, if that is the fix.

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return visible(": ".join(part for part in (place, self.key, self.message) if part))


class ConfigError(Exception):
    """Raised when problems make it impossible to continue."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def suggest(
    word: str,
    known: Iterable[str],
    otherwise: str = "remove it",
    *,
    guesser: Callable[[str, list[str]], str | None] = closest,
) -> str:
    """A hint for an unknown name: the closest known name, or else a list of them."""
    names = list(known)
    if guess := guesser(word, names):
        return f"did you mean {guess}?"
    if not names:
        return otherwise
    return f"choose from {', '.join(names[:20])}{', ...' * (len(names) > 20)}"

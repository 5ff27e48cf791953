"""What is wrong with a config, in words for the person who will mend it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mxfleet.core.text.command_parser import closest, visible


@dataclass(frozen=True)
class Problem:
    file: str  # Relative to the fleet's folder.
    line: int | None
    key: str
    message: str  # The cause, then the mend. It never holds a secret's value.
    variable: str = ""  # Set if giving this variable a value is the mend.

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return visible(": ".join(part for part in (place, self.key, self.message) if part))


class ConfigError(Exception):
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
    """The mend for a name that is none of the known ones."""
    names = list(known)
    if guess := guesser(word, names):
        return f"did you mean {guess}?"
    if not names:
        return otherwise
    return f"choose from {', '.join(names[:20])}{', ...' * (len(names) > 20)}"

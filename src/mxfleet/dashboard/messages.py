"""The events that `update` handles: keys, time, and data from the adapter."""

from collections.abc import Sequence
from dataclasses import dataclass

from mxfleet.dashboard.intents import Result
from mxfleet.dashboard.model import Source
from mxfleet.dashboard.snapshot import Snapshot


@dataclass(frozen=True)
class KeyPressed:
    """The user pressed a key."""

    key: str  # A character, or a name such as "enter".


@dataclass(frozen=True)
class Resized:
    """The terminal's size changed."""

    width: int
    height: int


@dataclass(frozen=True)
class Ticked:
    """Time has passed."""

    now: float


@dataclass(frozen=True)
class ErrorChanged:
    """Reading from a source failed, or works again."""

    source: Source
    why: str  # Empty when the error has cleared.


@dataclass(frozen=True)
class LogRead:
    """Lines were read from a log. With `replaces`, they replace the lines read before."""

    agent: str
    lines: Sequence[str]
    replaces: bool = False


Message = KeyPressed | Resized | Ticked | Snapshot | ErrorChanged | LogRead | Result

"""What the effects runner can be told to do next."""

from dataclasses import dataclass

from mxfleet.core.values.actions import Amend, BuiltInCommand, Cancel, React, Reset, Vote, Withdraw
from mxfleet.core.values.journal import Entry
from mxfleet.core.values.messages import Post
from mxfleet.core.values.tool_calls import ToolCall


@dataclass(frozen=True)
class Say:
    place: str
    post: Post
    replaces: str = ""  # The ID of an earlier message, if this is an edit of it.


@dataclass(frozen=True)
class Perform:
    place: str
    action: React | Amend | Vote | Cancel | Withdraw | BuiltInCommand | Reset


@dataclass(frozen=True)
class RunTools:
    """Put calls to the gate: the first, and with it as many as may run beside it."""

    calls: tuple[tuple[str, ToolCall], ...]
    consultation: str | None = None  # Its place, if a model made the calls.
    seconds_left: float | None = None  # Until that consultation's deadline.


@dataclass(frozen=True)
class AskModel:
    place: str
    consultation: str
    prompt: str
    seconds_left: float
    summing_up: bool = False


@dataclass(frozen=True)
class Wait:
    """For a vote. The turn leaves its queue meanwhile."""

    until: float


@dataclass(frozen=True)
class Record:
    """A conclusion that needs no effect, only writing down."""

    entries: tuple[Entry, ...]


@dataclass(frozen=True)
class Finish:
    pass


Step = Say | Perform | RunTools | AskModel | Wait | Record | Finish

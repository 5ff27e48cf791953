"""A turn: a trigger, the plan made for it, and the entries that record what has happened.

Every entry has a place, as `places.py` describes. These classes are stored by name and field,
so changing one is a change of format.
"""

from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from mxfleet.core.values import places
from mxfleet.core.values.actions import Action, Amend, Announce
from mxfleet.core.values.llm import Reasoning, Usage
from mxfleet.core.values.messages import Conversation, Deletion, Message, Priority, Trigger
from mxfleet.core.values.people import Sender, SenderType
from mxfleet.core.values.tool_calls import Approval, Job, Outcome, ToolCall


@dataclass(frozen=True)
class Drafted:
    """The first version of a message that will grow. It is stored before it is sent."""

    place: str
    text: str


@dataclass(frozen=True)
class Said:
    place: str
    event: str  # Empty if the room would not take it.


@dataclass(frozen=True)
class Briefed:
    """What came with a question: the message that it replied to, and its file."""

    place: str
    text: str


@dataclass(frozen=True)
class Summarised:
    place: str
    text: str
    through: int  # The last turn that it covers.
    since: float  # When the first was sent, so that retention can erase it too.


@dataclass(frozen=True)
class Spent:
    place: str
    usage: Usage
    at: float


@dataclass(frozen=True)
class Answered:
    place: str
    text: str
    calls: tuple[ToolCall, ...] = ()
    reasoning: tuple[Reasoning, ...] = ()
    cut_off: bool = False
    at: float = 0
    seconds: float = 0
    queued: float = 0  # Seconds that it waited for its turn at the model, before `seconds`.


@dataclass(frozen=True)
class Requested:
    place: str
    code: str
    job: Job
    approval: Approval
    expires_at: float
    absent: tuple[str, ...] = ()  # The approvers who were not in the room.


@dataclass(frozen=True)
class Voted:
    place: str
    voter: Sender
    yes: bool
    sent_at: float
    reason: str = ""


@dataclass(frozen=True)
class Started:
    """Stored before a job with side effects begins, so that it never begins twice."""

    place: str
    job: Job


@dataclass(frozen=True)
class Ended:
    place: str
    outcome: Outcome
    job: Job | None = None
    at: float = 0
    seconds: float = 0
    requester: str = ""  # Set if the job is another turn's, as for a vote that was refused.


@dataclass(frozen=True)
class Cancelled:
    """Nothing more of this turn may start."""

    place: str = ""
    by: Sender | None = None  # None if no person did it.
    # `interrupt` also stops what is running. `drop` is for a queued turn, which ends in silence.
    # `delete` says that its message was deleted, and lets a running command finish.
    how: Literal["interrupt", "drop", "delete"] = "interrupt"


@dataclass(frozen=True)
class Identified:
    """The device whose key really sent the trigger, if the trigger names another or none."""

    place: str
    device: str


Entry = (
    Drafted | Said | Briefed | Summarised | Spent | Answered
    | Requested | Voted | Started | Ended | Cancelled | Identified
)  # fmt: skip
E = TypeVar("E", bound=Entry)

# A deletion does not say which thread its target was in, so a room's deletions form one of their
# own. No real thread has this ID, since an event's ID starts with `$`.
DELETIONS = "deletions"


@dataclass(frozen=True)
class Turn:
    trigger: Trigger
    plan: tuple[Action, ...]
    entries: tuple[Entry, ...] = ()
    id: int = 0  # Given by the inbox, in the order of arrival.

    def after(self, *entries: Entry) -> "Turn":
        return replace(self, entries=(*self.entries, *entries))

    def every(self, kind: type[E], place: str | None = None) -> list[E]:
        return [e for e in self.entries if isinstance(e, kind) and place in (None, e.place)]

    def find(self, kind: type[E], place: str) -> E | None:
        return next(iter(self.every(kind, place)), None)

    def below(self, kind: type[E], place: str) -> list[E]:
        return [entry for entry in self.every(kind) if places.is_below(entry.place, place)]

    def unended(self, kind: type[E]) -> list[E]:
        return [entry for entry in self.every(kind) if not self.find(Ended, entry.place)]

    @property
    def user(self) -> str:
        return self.trigger.sender.user

    @property
    def sender_type(self) -> SenderType:
        return SenderType.of(self.user)

    @property
    def sender(self) -> Sender:
        """The trigger's sender, with the device that they really used."""
        proven = next(reversed(self.every(Identified)), None)
        return replace(self.trigger.sender, device=proven.device) if proven else self.trigger.sender

    @property
    def cancelled(self) -> Cancelled | None:
        """The latest cancellation, if there was one."""
        return next(reversed(self.every(Cancelled)), None)

    @property
    def interrupted(self) -> bool:
        """Whether the work in progress must stop."""
        if not (cancelled := self.cancelled):
            return False
        return cancelled.how != "delete" or not self.unended(Started)

    @property
    def priority(self) -> Priority:
        """How urgent its messages are. From its first request for approval on, people wait."""
        watched = self.sender_type.in_matrix or self.every(Requested)
        return Priority.PERSON if watched else Priority.ALERT

    @property
    def announcement(self) -> str:
        """The ID of the message that this turn announced or amended, once it has."""
        said = self.find(Said, places.FIRST)
        return said.event if said and isinstance(self.plan[0], Announce | Amend) else ""

    @property
    def conversation(self) -> Conversation:
        where = self.trigger.conversation
        if isinstance(self.trigger, Deletion):
            return Conversation(where.room, DELETIONS)
        return replace(where, thread=self.announcement) if self.announcement else where

    def worked(self, since: float = 0) -> float:
        """The seconds that models and tools have taken. Those that ran together count once."""
        total, reached = 0.0, since
        spans = [(e.at - e.seconds, e.at) for e in self.entries if isinstance(e, Answered | Ended)]
        for began, ended in sorted(spans):
            total += max(0, ended - max(began, reached))
            reached = max(reached, ended)
        return total

    def age(self, now: float) -> float:
        """How long ago a person last asked for this or approved it, less the time spent on it."""
        last = max([self.trigger.sent_at, *(vote.sent_at for vote in self.every(Voted))])
        answers = (each for each in self.every(Answered) if each.at - each.seconds > last)
        credit = sum(each.queued for each in answers)
        if isinstance(self.trigger, Message):
            credit += self.trigger.worked
        return now - last - self.worked(last) - credit

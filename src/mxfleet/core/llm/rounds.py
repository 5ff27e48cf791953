"""Reads a consultation from the journal: each answer of the model, with its calls' outcomes."""

from dataclasses import dataclass

from mxfleet.core.values import places
from mxfleet.core.values.journal import Answered, Ended, Spent, Turn
from mxfleet.core.values.llm import Usage
from mxfleet.core.values.tool_calls import ToolCall


@dataclass(frozen=True)
class Call:
    """A model's tool call, with its outcome once it has ended."""

    place: str
    call: ToolCall
    ended: Ended | None


@dataclass(frozen=True)
class Round:
    """One answer of the model, with its calls and its cost."""

    number: int
    answer: Answered
    calls: tuple[Call, ...]
    usage: Usage

    @property
    def pending(self) -> list[Call]:
        """The calls that have not ended."""
        return [call for call in self.calls if not call.ended]


def spent(entries: list[Spent]) -> Usage:
    """Add up the tokens and cost of some entries."""
    return sum((entry.usage for entry in entries), Usage())


def rounds_of(turn: Turn, place: str) -> list[Round]:
    """Return the rounds of the consultation at this place, in order."""
    rounds = []
    for number, answer in enumerate(turn.below(Answered, place), 1):
        at = [places.child(answer.place, index) for index in range(len(answer.calls))]
        calls = tuple(Call(at[i], c, turn.find(Ended, at[i])) for i, c in enumerate(answer.calls))
        rounds.append(Round(number, answer, calls, spent(turn.every(Spent, answer.place))))
    return rounds

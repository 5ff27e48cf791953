"""A consultation as the journal tells it: each answer of the model, and what its calls came to."""

from dataclasses import dataclass

from mxfleet.core.values import places
from mxfleet.core.values.journal import Answered, Ended, Spent, Turn
from mxfleet.core.values.llm import Usage
from mxfleet.core.values.tool_calls import ToolCall


@dataclass(frozen=True)
class Call:
    place: str
    call: ToolCall
    ended: Ended | None


@dataclass(frozen=True)
class Round:
    number: int
    answer: Answered
    calls: tuple[Call, ...]
    usage: Usage

    @property
    def pending(self) -> list[Call]:
        return [call for call in self.calls if not call.ended]


def spent(entries: list[Spent]) -> Usage:
    return sum((entry.usage for entry in entries), Usage())


def rounds_of(turn: Turn, place: str) -> list[Round]:
    rounds = []
    for number, answer in enumerate(turn.below(Answered, place), 1):
        labels = (places.child(answer.place, index) for index in range(len(answer.calls)))
        calls = tuple(
            Call(at, call, turn.find(Ended, at))
            for at, call in zip(labels, answer.calls, strict=True)
        )
        rounds.append(Round(number, answer, calls, spent(turn.every(Spent, answer.place))))
    return rounds

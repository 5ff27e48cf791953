"""Asks a `Model` and gathers its chunks as the tool loop does."""

from dataclasses import dataclass

from mxfleet.core.values.llm import (
    Failure,
    ModelItem,
    Reasoning,
    Request,
    Restart,
    ResultItem,
    Stop,
    Text,
    Usage,
    UserItem,
)
from mxfleet.core.values.tool_calls import ToolCall, ToolSpec

CLOCK = ToolSpec(
    "current_time",
    "Get the current time in a timezone",
    {"type": "object", "properties": {"timezone": {"type": "string"}}, "required": ["timezone"]},
)
QUESTION = UserItem("What time is it in Madrid?")


@dataclass
class Heard:
    chunks: list

    def every(self, kind):
        return [chunk for chunk in self.chunks if isinstance(chunk, kind)]

    def kept(self, kind):
        restarts = [n for n, chunk in enumerate(self.chunks) if chunk == Restart()]
        return tuple(Heard(self.chunks[max(restarts, default=0) :]).every(kind))

    @property
    def text(self):
        return "".join(chunk.text for chunk in self.kept(Text))

    @property
    def calls(self):
        return [(call.tool, call.arguments) for call in self.kept(ToolCall)]

    @property
    def usage(self):
        return self.every(Usage)

    @property
    def end(self):
        return self.chunks[-1]

    def step(self, result):
        """This answer, and `result` for each of its calls, as the next request holds them."""
        answer = ModelItem(self.text, self.kept(ToolCall), self.kept(Reasoning))
        return answer, *(ResultItem(call, result) for call in answer.calls)


async def ask(model, *current, system="Be brief.", history=(), tools=(CLOCK,), **rest):
    request = Request(system, history, current or (QUESTION,), tools, **rest)
    heard = Heard([chunk async for chunk in model.stream(request)])
    assert heard.every(Stop | Failure) == [heard.end]
    return heard

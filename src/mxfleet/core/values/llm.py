"""What a language model is asked, and the chunks that it answers in."""

from dataclasses import dataclass

from mxfleet.core.values.messages import File
from mxfleet.core.values.tool_calls import Json, ToolCall, ToolSpec


@dataclass(frozen=True)
class Reasoning:
    """A provider's own form of an answer. It goes back only to its model, inside one tool loop.

    `block` is `{"message": [...], "ids": [...]}`: the parts of the assistant message in order,
    and the provider's ID for each call. Older journals hold a single block of thought instead.
    """

    model: str  # Names the provider, endpoint and model that wrote it.
    block: Json

    @property
    def whole(self) -> bool:
        """Whether this is the whole message, and not a single block of thought."""
        return "message" in self.block


@dataclass(frozen=True)
class UserItem:
    text: str
    images: tuple[File, ...] = ()


@dataclass(frozen=True)
class ModelItem:
    text: str
    calls: tuple[ToolCall, ...] = ()
    reasoning: tuple[Reasoning, ...] = ()

    @property
    def own(self) -> Json:
        """The block that holds the provider's whole message, or an empty one."""
        return next((part.block for part in self.reasoning if part.whole), {})


@dataclass(frozen=True)
class ResultItem:
    call: ToolCall
    text: str
    failed: bool = False


Item = UserItem | ModelItem | ResultItem


@dataclass(frozen=True)
class Request:
    system: str
    history: tuple[tuple[Item, ...], ...]  # Whole earlier turns, oldest first, as text alone.
    current: tuple[Item, ...]  # The question, then each step's answer and results.
    tools: tuple[ToolSpec, ...] = ()
    may_call: bool = True  # False for a summing-up: `current` holds calls, but no more may come.
    needs_price: bool = False  # A budget in dollars applies, so a model with no price is not asked.


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Usage:
    """What one request used. Every attempt that may have been billed yields one."""

    input: int = 0  # Cached tokens included.
    output: int = 0
    usd: float | None = 0  # None: the price is not known.

    @property
    def tokens(self) -> int:
        return self.input + self.output

    def __add__(self, other: "Usage") -> "Usage":
        usd = None if self.usd is None or other.usd is None else self.usd + other.usd
        return Usage(self.input + other.input, self.output + other.output, usd)


@dataclass(frozen=True)
class Stop:
    """The answer is complete. Nothing in a stream may be acted on before this."""

    cut_off: bool = False  # It met the output limit, so its calls must not run.


@dataclass(frozen=True)
class Restart:
    """Forget the text, reasoning and calls so far: the next model answers from the start."""


@dataclass(frozen=True)
class Failure:
    why: str  # Markdown, in the agent's language.
    unpriced: bool = False  # No model was asked, for want of a price.


Chunk = Text | Reasoning | ToolCall | Usage | Restart | Stop | Failure

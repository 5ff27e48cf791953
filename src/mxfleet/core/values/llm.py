"""A request to a language model, and the chunks of its streamed answer."""

from dataclasses import dataclass

from mxfleet.core.values.messages import File
from mxfleet.core.values.tool_calls import Json, ToolCall, ToolSpec


@dataclass(frozen=True)
class Reasoning:
    """An answer in the provider's own format. It goes back only to that model, in one tool loop.

    `block` is `{"message": [...], "ids": [...]}`: the parts of the assistant message in order, and
    the provider's ID for each call. Older journals hold a single thinking block instead.
    """

    model: str  # Names the provider, endpoint and model that wrote it.
    block: Json

    @property
    def whole(self) -> bool:
        """Whether this is the whole message, and not a single thinking block."""
        return "message" in self.block


@dataclass(frozen=True)
class UserItem:
    """A user's message in a request."""

    text: str
    images: tuple[File, ...] = ()


@dataclass(frozen=True)
class ModelItem:
    """An earlier answer of the model in a request."""

    text: str
    calls: tuple[ToolCall, ...] = ()
    reasoning: tuple[Reasoning, ...] = ()

    @property
    def own(self) -> Json:
        """The block that holds the provider's whole message, or an empty one."""
        return next((part.block for part in self.reasoning if part.whole), {})


@dataclass(frozen=True)
class ResultItem:
    """The result of a tool call in a request."""

    call: ToolCall
    text: str
    failed: bool = False


Item = UserItem | ModelItem | ResultItem


@dataclass(frozen=True)
class Request:
    """Everything that is sent to a model for one answer."""

    system: str
    history: tuple[tuple[Item, ...], ...]  # Whole earlier turns, oldest first, as text alone.
    current: tuple[Item, ...]  # The question, then each step's answer and results.
    tools: tuple[ToolSpec, ...] = ()
    may_call: bool = True  # False for a final summary, when no more tools may be called.
    needs_price: bool = False  # A budget in dollars applies, so a model with no price is not asked.


@dataclass(frozen=True)
class Text:
    """A piece of the answer's text."""

    text: str


@dataclass(frozen=True)
class Usage:
    """The tokens and cost of one request. Every attempt that may be billed yields one."""

    input: int = 0  # Cached tokens included.
    output: int = 0
    usd: float | None = 0  # None: the price is not known.

    @property
    def tokens(self) -> int:
        """The input and output tokens together."""
        return self.input + self.output

    def __add__(self, other: "Usage") -> "Usage":
        usd = None if self.usd is None or other.usd is None else self.usd + other.usd
        return Usage(self.input + other.input, self.output + other.output, usd)


@dataclass(frozen=True)
class Stop:
    """The answer is complete. Nothing in a stream may be acted on before this."""

    cut_off: bool = False  # The answer hit the output limit, so its calls must not run.


@dataclass(frozen=True)
class Restart:
    """Discard the text, reasoning and calls so far, because a fallback model starts again."""


@dataclass(frozen=True)
class Failure:
    """No model gave an answer."""

    why: str  # Markdown, in the agent's language.
    unpriced: bool = False  # No model was asked, because no price is known.
    no_credit: bool = False  # A provider said that the account has no credit.


Chunk = Text | Reasoning | ToolCall | Usage | Restart | Stop | Failure

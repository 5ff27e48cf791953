"""Chooses changes to a request that a server has rejected, and remembers those that helped."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal
from urllib.parse import urlsplit

from mxfleet.core.values.llm import ModelItem, Request
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import Json, ToolSpec
from mxfleet.core.wording import models as say
from mxfleet.llm.errors import ModelError

# These options only tune an answer. Others, such as where data may go, are never dropped.
_OPTIONAL = (
    *("stream_options", "cache_control", "tool_choice", "parallel_tool_calls", "include"),
    *("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty"),
    *("reasoning_effort", "reasoning", "thinking", "think", "verbosity"),
)
_UNKNOWN_FIELD = re.compile(r"unknown|unsupported|unrecogni[sz]ed|not (permitted|allowed)", re.I)
_STALE = re.compile(r"signature|encrypted|thinking.{1,3}block|expected .thinking", re.I)
_TOOL_INDEX = re.compile(r"(?:function_declarations|tools)[.\[](\d{1,5})(?!\]?\.function_decl|\d)")
_SCHEMA = re.compile(r"schema|function.?declarations|grammar|\.parameters", re.I)
_MAX_TURNS = 1000


@dataclass(frozen=True)
class Workaround:
    """One change to what is sent. `subject` is a parameter's name or a tool's key."""

    kind: Literal[
        "no replay",
        "no parameter",
        "other token limit",
        "placeholder signatures",
        "responses API",
        "basic schema",
        "no tool",
    ]
    subject: str = ""
    this_turn: bool = False  # The problem is in this turn's messages, not in the server.


Workarounds = frozenset[Workaround]


def applies(workarounds: Workarounds, kind: str, subject: str = "") -> bool:
    """Whether a workaround of this kind is active, for `subject` or for everything."""
    return any(each.kind == kind and each.subject in ("", subject) for each in workarounds)


def tool_key(tool: ToolSpec) -> str:
    """Identify a tool by its name and schema, so that a corrected tool is offered again."""
    return f"{tool.name}@{_digest((tool.description, tool.parameters))}"


class Memory:
    """The workarounds that one endpoint has needed since its config was loaded."""

    def __init__(self, settings: ModelSettings) -> None:
        self._always: set[Workaround] = set()
        self._by_turn: dict[str, Workarounds] = {}
        if urlsplit(settings.base_url).hostname == "generativelanguage.googleapis.com":
            self._always = {Workaround("placeholder signatures"), Workaround("basic schema")}

    def recall(self, request: Request) -> Workarounds:
        """Return the workarounds that this request should start with."""
        return self._by_turn.get(_turn_key(request), frozenset()) | self._always

    def remember(self, request: Request, workarounds: Workarounds) -> None:
        """Store the workarounds with which this request succeeded."""
        self._always |= {each for each in workarounds if not each.this_turn}
        if (for_turn := workarounds - self._always) and (turn := _turn_key(request)):
            self._by_turn[turn] = for_turn
            if len(self._by_turn) > _MAX_TURNS:
                del self._by_turn[next(iter(self._by_turn))]


def candidates(
    error: ModelError, body: Json, tools: Sequence[ToolSpec], settings: ModelSettings
) -> Iterator[Workaround]:
    """Yield workarounds for a rejected request, most likely first.

    `tools` must be in the same order as in the body.
    """
    message = error.detail
    if error.status is None or error.billed:
        return
    if "v1/responses" in message and settings.provider == "openai" and not settings.api:
        yield Workaround("responses API")
    # Local servers answer 500 for a schema that they cannot turn into a grammar.
    if error.cause != say.REJECTED and not (error.status == 500 and _SCHEMA.search(message)):
        return
    if re.search(r"missing.{1,6}thought.?signature", message, re.I):
        yield Workaround("placeholder signatures")
    if stale := bool(_STALE.search(message)):
        yield Workaround("no replay", this_turn=True)
    if "max_completion_tokens" in message and _UNKNOWN_FIELD.search(message):
        yield Workaround("other token limit")
    indexes = {int(index) for index in _TOOL_INDEX.findall(message)}
    named = re.findall(r"(?:function|tool) ['\"`]([\w-]+)", message, re.I)
    for index, tool in enumerate(tools):
        if index in indexes or tool.name in named:
            yield Workaround("basic schema", tool_key(tool))
            yield Workaround("no tool", tool_key(tool))
    if _SCHEMA.search(message):
        yield Workaround("basic schema")
    if _UNKNOWN_FIELD.search(message) and re.search(r"messages|input", message) and not stale:
        if "cache_control" in message:
            yield Workaround("no parameter", "cache_control")
        if "stream_options" not in message:
            yield Workaround("no replay")
    for name in _OPTIONAL:
        spelling = "stream_options|include_usage" if name == "stream_options" else name
        if (name in body or name == "cache_control") and re.search(rf"\b({spelling})\b", message):
            yield Workaround("no parameter", name, this_turn=stale)
    yield Workaround("no replay", this_turn=True)


def _turn_key(request: Request) -> str:
    first = next((i for i in request.current if isinstance(i, ModelItem) and i.calls), None)
    return _digest(first) if first else ""


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:12]

"""Collects a model's streamed answer. Nothing in it is acted on until it has a stop reason."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from mxfleet.core.values.llm import Stop
from mxfleet.core.values.tool_calls import ToolCall
from mxfleet.core.wording import models as say
from mxfleet.llm.errors import ModelError

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_MAX_ANSWER = 2_000_000  # Characters. This is several times any model's output limit.
_MAX_ARGUMENT_DEPTH = 64


@dataclass
class Draft:
    """A tool call as the model wrote it, before its arguments are parsed."""

    name: str = ""
    arguments: str = ""
    id: str = ""


@dataclass
class Counts:
    """The token counts of one request."""

    input: int = 0  # Cached tokens included.
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass
class Answer:
    """Everything that a stream has delivered so far."""

    calls: list[Draft] = field(default_factory=list)
    # The provider's own message: its blocks or items in order, or one dictionary of fields.
    message: list[dict[str, Any]] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    stop: Stop | None = None
    written: list[str] = field(default_factory=list)  # All output: text, reasoning and arguments.
    _length: int = 0

    def record(self, piece: str | None) -> str:
        """Record a piece of output for the usage estimate, and return it."""
        if not piece:
            return ""
        if not isinstance(piece, str):
            raise TypeError(f"expected text, not {type(piece).__name__}")
        self.written.append(piece)
        self._length += len(piece)
        if self._length > _MAX_ANSWER:
            raise ModelError(say.ENDLESS)
        return piece

    @property
    def fields(self) -> dict[str, Any]:
        """The provider's message, for APIs that use one dictionary instead of blocks."""
        self.message = self.message or [{}]
        return self.message[0]

    def extend(self, key: str, piece: str | None) -> str:
        """Append a piece of output to one of the `fields`, and return the piece."""
        if text := self.record(piece):
            self.fields[key] = self.fields.get(key, "") + text
        return text


def count(value: object) -> int:
    """Return a token count that a server sent, or 0 if it is not a valid count."""
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**31 else 0


def to_json(value: object) -> str:
    """Serialise as JSON without escaping non-ASCII characters."""
    return json.dumps(value, ensure_ascii=False)


def as_text(arguments: object) -> str:
    """Return arguments as JSON text. Servers send JSON text, the value itself, or nothing."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return to_json(arguments)


def arguments_of(call: ToolCall, written: object = None) -> str:
    """Return a call's arguments as JSON text, in the provider's own spelling if it is valid."""
    if isinstance(written, str) and written.strip() and not call.unparsed:
        return written
    return to_json(dict(call.arguments))


def fix_surrogates(text: str) -> str:
    """Join surrogate pairs and replace lone surrogates, which cannot be encoded."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def storable(value: object) -> Any:
    """Return a copy that is strict JSON and valid Unicode, or raise `ValueError`."""
    return json.loads(fix_surrogates(json.dumps(value, ensure_ascii=False, allow_nan=False)))


def claim_id(wanted: str, taken: set[str]) -> str:
    """Return a call ID that every API accepts and that is not in `taken`, and add it there."""
    number = len(taken)
    while wanted in taken or not _PORTABLE_ID.fullmatch(wanted):
        number += 1
        wanted = f"call{number:05}"
    taken.add(wanted)
    return wanted


def finished(draft: Draft, taken: set[str]) -> ToolCall:
    """Parse a draft into a tool call. Invalid arguments are kept as text in `unparsed`."""
    name, call_id = fix_surrogates(draft.name), claim_id(draft.id, taken)
    try:
        arguments = storable(json.loads(draft.arguments.strip() or "{}"))
    except (ValueError, RecursionError):
        arguments = None
    if isinstance(arguments, dict) and _within_depth(arguments, _MAX_ARGUMENT_DEPTH):
        return ToolCall(name, arguments, call_id)
    return ToolCall(name, {}, call_id, unparsed=fix_surrogates(draft.arguments))


def _within_depth(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    inner = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_within_depth(each, depth - 1) for each in inner)

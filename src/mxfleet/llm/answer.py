"""What a stream has told so far. Nothing in it is acted on until the stream has a stop reason."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from mxfleet.core.values.llm import Stop
from mxfleet.core.values.tool_calls import ToolCall
from mxfleet.core.wording import models as say
from mxfleet.llm.errors import Fault

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_LONGEST_ANSWER = 2_000_000  # Characters: several times what any model writes at once.
_DEEPEST_ARGUMENTS = 64


@dataclass
class Draft:
    """A call as the model wrote it."""

    name: str = ""
    arguments: str = ""
    id: str = ""


@dataclass
class Counts:
    input: int = 0  # Cached tokens included.
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass
class Answer:
    calls: list[Draft] = field(default_factory=list)
    # The provider's own message: its blocks or items in order, or one dictionary of fields.
    message: list[dict[str, Any]] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    stop: Stop | None = None
    written: list[str] = field(default_factory=list)  # Text, thought and arguments alike.
    _length: int = 0

    def wrote(self, piece: str | None) -> str:
        """Note a piece of output, to estimate usage from, and hand it back."""
        if not piece:
            return ""
        if not isinstance(piece, str):
            raise TypeError(f"expected text, not {type(piece).__name__}")
        self.written.append(piece)
        self._length += len(piece)
        if self._length > _LONGEST_ANSWER:
            raise Fault(say.ENDLESS)
        return piece

    @property
    def fields(self) -> dict[str, Any]:
        """The message of an API that has no blocks."""
        self.message = self.message or [{}]
        return self.message[0]

    def extend(self, key: str, piece: str | None) -> str:
        """Add a piece of output to a text among `fields`, and hand it back."""
        if text := self.wrote(piece):
            self.fields[key] = self.fields.get(key, "") + text
        return text


def count(value: object) -> int:
    """A server's count of tokens, or 0 for what cannot be one."""
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**31 else 0


def as_text(arguments: object) -> str:
    """Servers send arguments as JSON text, as the value itself, or not at all."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)


def arguments_of(call: ToolCall, written: object = None) -> str:
    """A call's arguments as JSON text: as the provider wrote them, if they could be read."""
    if isinstance(written, str) and written.strip() and not call.unparsed:
        return written
    return json.dumps(dict(call.arguments), ensure_ascii=False)


def whole(text: str) -> str:
    """Join surrogate pairs and replace lone ones, which no encoder takes."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def storable(value: object) -> Any:
    """A copy that is strict JSON and valid Unicode. Raises `ValueError` if there is none."""
    return json.loads(whole(json.dumps(value, ensure_ascii=False, allow_nan=False)))


def claim_id(wanted: str, taken: set[str]) -> str:
    """An ID that every API accepts and that is not yet in `taken`."""
    number = len(taken)
    while wanted in taken or not _PORTABLE_ID.fullmatch(wanted):
        number += 1
        wanted = f"call{number:05}"
    taken.add(wanted)
    return wanted


def finished(draft: Draft, taken: set[str]) -> ToolCall:
    name, call_id = whole(draft.name), claim_id(draft.id, taken)
    try:
        arguments = storable(json.loads(draft.arguments.strip() or "{}"))
    except (ValueError, RecursionError):
        arguments = None
    if isinstance(arguments, dict) and _within(arguments, _DEEPEST_ARGUMENTS):
        return ToolCall(name, arguments, call_id)
    return ToolCall(name, {}, call_id, unparsed=whole(draft.arguments))


def _within(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    inner = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_within(each, depth - 1) for each in inner)

"""Parses a webhook's JSON body, and builds the turn for a webhook of `kind: json`.

A payload is only data. It fills in the operator's templates, but cannot choose an action, a room or
a sender.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote_to_bytes

from mxfleet.core.text import command_parser, markdown
from mxfleet.core.text.mask import Mask, mask_json
from mxfleet.core.values import rules
from mxfleet.core.values.actions import Action, Announce, RuleAction
from mxfleet.core.values.agent import Webhook
from mxfleet.core.values.journal import Turn
from mxfleet.core.values.messages import Conversation, Message
from mxfleet.core.values.people import WEBHOOK, Sender
from mxfleet.core.values.ssh_policy import runs_on_hosts
from mxfleet.core.values.tool_calls import ToolCall
from mxfleet.core.webhooks import slack
from mxfleet.core.wording import Language
from mxfleet.core.wording.incidents import CALLING

LARGEST_BODY = 2**20  # Bytes.
MAX_DEPTH = 32
LONGEST_SHOWN = 2000  # Characters of one value.

_ABSENT = object()
_FORM = re.compile(rb"(?:[\w.%-]++=[^&]*+&)*?payload=([^&]*)")


@dataclass(frozen=True)
class Malformed:
    """Why a body was rejected."""

    why: str


@dataclass(frozen=True)
class Delivery:
    """One call of a webhook."""

    hook: Webhook
    room: str  # The ID that the hook's room has now.
    now: float
    language: Language
    mask: Mask

    @property
    def sender(self) -> str:
        """The sender's name for this webhook's turns."""
        return WEBHOOK + self.hook.name

    def turn(self, trigger_id: str, title: str, *plan: Action) -> Turn:
        """Build a turn in the webhook's room."""
        where = Conversation(self.room)
        return Turn(Message(trigger_id, where, Sender(self.sender), self.now, title), plan)

    def shown(self, value: object, limit: int = LONGEST_SHOWN) -> str:
        """Format a value for a room or a model.

        It is masked before it is cut, to catch whole secrets.
        """
        text = self.mask(_text(mask_json(value, self.mask)))
        lines = text[:limit].replace("\t", "  ").splitlines()
        return "\n".join(map(command_parser.visible, lines)) + ("…" if len(text) > limit else "")

    def actions(self, data: object, posted: str) -> Iterator[RuleAction]:
        """Fill in the webhook's `do` actions.

        Tool calls get uncut values, which the gate checks.
        """
        own = {"text": markdown.plain(posted), "sender": self.sender}
        for action in self.hook.do:
            read = _text if isinstance(action, ToolCall) else self.shown
            values = {path: read(value) for path, value in _named_in(repr(action), data)}
            yield _filled(action, values | own)


def _filled(action: RuleAction, values: dict[str, str]) -> RuleAction:
    """Fill in an action. A payload may name a host or a tag, but not a list or a glob."""
    filled = rules.fill(action, values)
    if not (isinstance(filled, ToolCall) and runs_on_hosts(filled.tool)):
        return filled
    # No target has a backslash in its name, so the gate refuses such a value.
    escaped = rules.fill(action, {k: re.sub(r"[,*?\[]", r"\\\g<0>", v) for k, v in values.items()})
    assert isinstance(escaped, ToolCall)
    return replace(
        filled, arguments={**filled.arguments, "target": escaped.arguments.get("target")}
    )


def unwrap(body: bytes) -> bytes:
    """Return the `payload` field if the body is a form, or else the body.

    The content type is ignored, because curl labels everything that it sends as a form.
    """
    form = _FORM.match(body)
    return unquote_to_bytes(form[1].replace(b"+", b" ")) if form else body


def parse(body: bytes) -> Any | Malformed:
    """Parse a body as JSON, or say why that failed."""
    too_deep = Malformed(f"the body is nested more than {MAX_DEPTH} deep; send less")
    try:
        # The `object_hook` runs Python code, which lets other threads run during a long parse.
        data = json.loads(unwrap(body), object_hook=lambda each: each)
    except RecursionError:
        return too_deep
    except ValueError as error:
        return Malformed(f"the body is not JSON ({error}); send JSON in UTF-8, uncompressed")
    level = [data]
    for _ in range(MAX_DEPTH):
        level = [inner for outer in level for inner in _parts(outer)]
    return too_deep if any(isinstance(each, dict | list) for each in level) else data


def is_wanted(hook: Webhook, data: object) -> bool:
    """Whether the payload meets the hook's `when`. Values are compared as text."""
    found = ((_at(data, path), values) for path, values in hook.when)
    return all(value is not _ABSENT and _text(value) in values for value, values in found)


def json_turn(delivery: Delivery, data: object, key: str) -> Turn:
    """Build the turn for a JSON payload. Calls with the same key count as one trigger."""
    hook = delivery.hook
    values = {path: delivery.shown(value) for path, value in _named_in(hook.text, data)}
    text = rules.fill_markdown(hook.text, values).strip() or _default_text(delivery, data)
    calling = CALLING(delivery.language, people=", ".join(hook.notify)) if hook.notify else ""
    plan = (Announce(f"{text}\n{calling}".strip(), hook.notify), *delivery.actions(data, text))
    return delivery.turn(f"{delivery.sender}:{key}", hook.name, *plan)


def _default_text(delivery: Delivery, data: object) -> str:
    title = f"**{markdown.escape(delivery.hook.name)}**"
    if message := slack.to_markdown(mask_json(data, delivery.mask), delivery.mask):
        return f"{title}: {_text(message)}"
    return f"{title}\n{markdown.block(delivery.shown(data))}"


def _named_in(template: str, data: object) -> Iterator[tuple[str, object]]:
    for path in set(re.findall(r"\{([\w.-]+)\}", template)):
        if (value := _at(data, path)) is not _ABSENT:
            yield path, value


def _at(data: object, path: str) -> object:
    first, dot, rest = path.partition(".")
    match data:
        case dict() if path in data:  # A name may hold dots of its own.
            return data[path]
        case dict() if first in data:
            return _at(data[first], rest)
        case list() if first.isdecimal() and int(first) < len(data):
            return _at(data[int(first)], rest) if dot else data[int(first)]
    return _ABSENT


def _parts(value: object) -> list[object]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def _text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)
    return text.encode(errors="replace").decode()  # JSON can hold half a surrogate pair.

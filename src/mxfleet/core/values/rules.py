"""Matches messages against an agent's rules, and fills in the rules' actions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, assert_never

from mxfleet.core.regex import patterns
from mxfleet.core.text import inline_code, markdown
from mxfleet.core.text.command_parser import read_command
from mxfleet.core.values.actions import Consult, React, Reply, RuleAction
from mxfleet.core.values.messages import Message
from mxfleet.core.values.people import People
from mxfleet.core.values.ssh_policy import runs_on_hosts
from mxfleet.core.values.tool_calls import ToolCall

Values = Mapping[str, str]

LONGEST_REGEX_TEXT = 4000  # Characters. A longer message never triggers a rule through a regex.


@dataclass(frozen=True)
class When:
    """A rule's condition. Every field that is set must match, so an empty one always matches."""

    command: str | None = None  # In lower case, without the `!`.
    prefix: str | None = None
    regex: re.Pattern[str] | None = None
    min_power_level: int | None = None
    sender: People | None = None
    direct: bool | None = None
    mention: bool | None = None
    all: tuple["When", ...] = ()
    any: tuple["When", ...] = ()
    not_: "When | None" = None


@dataclass(frozen=True)
class Rule:
    """A condition, and the actions to take when a message meets it."""

    when: When
    do: tuple[RuleAction, ...]
    help: str = ""
    stop: bool = False


def match(when: When, message: Message, mentioned: bool) -> Values | None:
    """Return the values that the condition captured, or None if it does not match.

    A condition that depends on a regex that timed out does not match, even under `not`.
    """
    try:
        return _match(when, message, mentioned, negated=False)
    except patterns.TooSlow:
        return None


def _match(when: When, message: Message, mentioned: bool, negated: bool) -> Values | None:
    sender, text = message.sender, message.text
    if (
        (when.min_power_level is not None and sender.power_level < when.min_power_level)
        or (when.sender is not None and sender.user not in when.sender)
        or when.direct not in (None, message.direct)
        or when.mention not in (None, mentioned)
    ):
        return None
    captured: dict[str, str] = {}
    if when.command is not None:
        command = read_command(text)
        if not command or command.name != when.command:
            return None
    if when.prefix is not None:
        if text[: len(when.prefix)].lower() != when.prefix.lower():
            return None
        if when.command is None:
            captured["args"] = text[len(when.prefix) :].strip()
    if when.regex:
        if len(text) > LONGEST_REGEX_TEXT and not negated:  # Padding must not get past a `not`.
            return None
        if (groups := patterns.search(when.regex, text)) is None:
            return None
        captured |= groups
    for choices in filter(None, [*((part,) for part in when.all), when.any]):
        if (part := _first(choices, message, mentioned, negated)) is None:
            return None
        captured |= part
    if when.not_ and _match(when.not_, message, mentioned, not negated) is not None:
        return None
    return captured


def _first(
    choices: tuple[When, ...], message: Message, mentioned: bool, negated: bool
) -> Values | None:
    """Return the first match's captures. A timeout is raised only if no other choice matches."""
    timeout = None
    for choice in choices:
        try:
            if (captured := _match(choice, message, mentioned, negated)) is not None:
                return captured
        except patterns.TooSlow as error:
            timeout = error
    if timeout:
        raise timeout
    return None


def commands_of(when: When) -> tuple[str, ...]:
    """Return the names of the `!commands` that can trigger a condition."""
    inner = (name for part in (*when.all, *when.any) for name in commands_of(part))
    return (when.command, *inner) if when.command else tuple(inner)


def regexes_of(when: When) -> tuple[re.Pattern[str], ...]:
    """Every regex in a condition, however deep."""
    parts = filter(None, (*when.all, *when.any, when.not_))
    inner = (regex for part in parts for regex in regexes_of(part))
    return (when.regex, *inner) if when.regex else tuple(inner)


def names(when: When, command: str) -> bool:
    """Whether a rule is written for `!command`: by that name, or by a prefix or regex for it."""
    typed = f"!{command}"
    return (
        when.command == command
        or (when.prefix or "").lower().startswith(typed)
        or bool(
            when.regex
            and re.search(rf"!(?:\((?:\?:)?[\w|]*)?\b{command}\b", when.regex.pattern, re.I)
        )
        or any(names(part, command) for part in (*when.all, *when.any))
    )


def matching(
    rules: tuple[Rule, ...], message: Message, mentioned: bool
) -> list[tuple[Rule, tuple[RuleAction, ...]]]:
    """The rules that match, in order, each with its actions filled in."""
    command = read_command(message.text)
    values = {"sender": message.sender.user, "text": message.text}
    values["args"] = command.args if command else message.text
    matched = []
    for rule in rules:
        if (captured := match(rule.when, message, mentioned)) is not None:
            typed = {**values, **captured}
            matched.append((rule, tuple(fill(each, _values_for(each, typed)) for each in rule.do)))
            if rule.stop:
                break
    return matched


def _values_for(action: RuleAction, typed: Values) -> Values:
    """Strip code formatting from an SSH command's values, as for a command without a rule."""
    if isinstance(action, ToolCall) and runs_on_hosts(action.tool):
        return {name: inline_code.as_value(value) for name, value in typed.items()}
    return typed


_PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")


def fill(action: RuleAction, values: Values) -> RuleAction:
    """Replace the `{placeholders}` in an action with values."""
    match action:
        case Reply(text):
            return Reply(fill_markdown(text, values))
        case React(emoji):
            return React(_fill(emoji, values))
        case Consult(prompt):
            return Consult(_fill(prompt, values))
        case ToolCall():
            return replace(action, arguments=_fill(action.arguments, values))
    assert_never(action)


def fill_markdown(template: str, values: Values) -> str:
    """Fill a Markdown template, escaping the values so that they stay plain text."""

    def as_text(found: re.Match[str]) -> str:
        if found[1] not in values:
            return found[0]
        value, before = values[found[1]], template[: found.start()]
        if before.count("```") % 2:
            return value.replace("```", "'''")
        if len(re.findall("`+", before)) % 2:
            return " ".join(value.replace("`", "'").splitlines())
        return markdown.escape(value)

    return _PLACEHOLDER.sub(as_text, template)


def _fill(template: Any, values: Values) -> Any:
    match template:
        case str():
            return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)
        case Mapping():
            return {name: _fill(part, values) for name, part in template.items()}
        case list() | tuple():
            return [_fill(part, values) for part in template]
    return template

"""Reads typed values out of a document.

A reader that meets a mistake records it and returns a stand-in, so that one pass finds every
mistake. What was read is used only if nothing was recorded.
"""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from mxfleet.config.document import Node, join
from mxfleet.config.problems import Problem, suggest
from mxfleet.config.variables import expand, names_in

Default = TypeVar("Default")
Choice = TypeVar("Choice", bound=str)

_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True)
_FLAGS |= dict.fromkeys(("false", "no", "off", "0"), False)
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_WHOLE = r"[+-]?(?:0|[1-9](?:_?[0-9]){0,15})"  # A leading zero means octal to some.
_DECIMAL = r"(?:[0-9]{1,15}(?:\.[0-9]*)?|\.[0-9]+)"


@dataclass(frozen=True)
class Reading:
    """What all fields of one config share."""

    folder: Path
    variables: Mapping[str, str] = field(repr=False)
    agent_ids: tuple[str, ...] = ()
    offline: bool = False  # For a terminal, which needs no account.
    groups: Mapping[str, Node] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    faulty: set[str] = field(default_factory=set)  # Keys; only the first fault of each is told.

    def afresh(self) -> "Reading":
        return replace(self, problems=[], faulty=set())


@dataclass(frozen=True)
class Field:
    """One key of a config. It is false if the key was left out."""

    reading: Reading
    node: Node
    key: str = ""
    present: bool = True

    def __bool__(self) -> bool:
        return self.present

    def __getitem__(self, name: str) -> "Field":
        value, key = self.node.value, join(self.key, name)
        if isinstance(value, Mapping) and name in value:
            return Field(self.reading, value[name], key)
        if not self.sound and not isinstance(value, Mapping):
            self.reading.faulty.add(key)
        return Field(self.reading, Node(self.node.file, self.node.line, None), key, False)

    @property
    def sound(self) -> bool:
        return self.key not in self.reading.faulty

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node.value, Mapping)

    @property
    def written(self) -> str:
        """The value for a message: as in the file, so never what a variable holds."""
        return repr(str(self.node.value)[:60])

    def fault(self, why: str, variable: str = "") -> None:
        if self.sound:
            self.reading.faulty.add(self.key)
            problem = Problem(self.node.file, self.node.line, self.key, why, variable)
            self.reading.problems.append(problem)

    def expected(self, what: str) -> None:
        value = self.node.value
        if not self.present:
            self.fault(f"is missing; add {what}")
        elif isinstance(value, str) and (names := names_in(value)):
            if unset := [name for name in names if not self.reading.variables.get(name)]:
                self.fault(f"{unset[0]} has no value; in .env, set it to {what}", unset[0])
            self.fault(f"must be {what}; mend {names[0]} in .env or the environment")
        elif value in (None, ""):
            self.fault(f"has no value; give it {what}")
        else:
            self.fault(f"must be {what}")

    def keys(self, *known: str) -> "Field":
        """Check that it is a mapping with none but these keys."""
        for name, child in self.entries().items():
            if name in known:
                continue
            if re.match(r"\w+[:=]", name):
                child.fault("unknown key; write a colon and a space between a key and its value")
            else:
                child.fault(f"unknown key; {suggest(name, known)}")
        return self

    def entries(self) -> dict[str, "Field"]:
        if isinstance(self.node.value, Mapping):
            return {name: self[name] for name in self.node.value}
        if self.node.value is not None:
            self.fault("must be a mapping: lines of `key: value`, indented alike")
        return {}

    def each(self) -> list["Field"]:
        """The entries of a list. One value stands for a list of one."""
        value = self.node.value
        if not isinstance(value, tuple):
            return [] if value is None else [self]
        found = [Field(self.reading, node, f"{self.key}[{n}]") for n, node in enumerate(value, 1)]
        for entry in found:
            if entry.node.value is None:
                entry.fault("is an empty entry; remove it, or put its value in quotes")
        return [entry for entry in found if entry.sound]

    def text(self, default: str = "") -> str:
        value = self.node.value
        if not self.present:
            return default
        if value is None:
            self.fault("has no value; give it one (in quotes, if it is null or ~), or remove it")
        elif not isinstance(value, str):
            self.fault("must be text; put it in quotes if it starts with { or [, or holds ': '")
        else:
            found = expand(value, self.reading.variables)
            if found.fault:
                self.fault(found.fault, found.unset)
            elif re.search("[\0\ud800-\udfff]", found.text):
                self.fault("holds a character that is not text; remove it")
            else:
                return found.text
        return default

    def required(self, what: str) -> str:
        text = "" if self.node.value is None else self.text()
        if not text.strip():
            self.expected(what)
        return text

    def matching(self, pattern: str | re.Pattern[str], what: str) -> str:
        """Required text of a certain form, or "" if it has another."""
        text = self.required(what).strip()
        if re.fullmatch(pattern, text):
            return text
        self.expected(what)
        return ""

    def _optional(self, pattern: str, what: str) -> str:
        """As `matching`, but the key may be left out, also by an empty `${NAME:-}`."""
        if not self.present or (str(self.node.value).endswith(":-}") and not self.text()):
            return ""
        return self.matching(f"(?ai:{pattern})", what).lower()

    def choice(self, choices: tuple[Choice, ...], default: Default) -> Choice | Default:
        word = self._optional("|".join(choices), f"one of {', '.join(choices)}")
        return next((choice for choice in choices if choice == word), default)

    def flag(self, default: Default) -> bool | Default:
        return _FLAGS.get(self._optional("|".join(_FLAGS), "true or false"), default)

    def whole(self, default: Default, least: int = 1, most: float = math.inf) -> int | Default:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        what = f"a whole number {span}, with no commas or leading zeros"
        text = self._optional(_WHOLE, what)
        if text and not least <= int(text) <= most:
            self.expected(what)
        return int(text) if text else default

    def amount(self, default: Default) -> float | Default:
        text = self._optional(_DECIMAL, "a number such as 5 or 0.25, with no sign or comma")
        return float(text) if text else default

    def duration(self, default: Default) -> float | Default:
        what = "a duration above zero: seconds, or such as 90s, 5m, 2h or 7d"
        text = self._optional(f"{_DECIMAL} ?[smhd]?", what)
        if not text:
            return default
        number = text.rstrip("smhd")
        seconds = float(number) * _SECONDS[text[len(number) :]]
        # A capital M is months to many.
        if not 0 < seconds <= 36500 * _SECONDS["d"] or "M" in self.text():
            self.expected(what)
        return seconds

    def json(self) -> Any:
        """A value for another program. Unquoted, it is a number, a boolean or null if JSON says."""
        match self.node.value:
            case None:
                return None
            case tuple():
                return [entry.json() for entry in self.each()]
            case Mapping():
                return {name: entry.json() for name, entry in self.entries().items()}
        text = self.text()
        if self.node.plain and re.fullmatch(r"(?i)true|false|-?[0-9][0-9.e+-]{0,30}", text):
            with suppress(ValueError):
                return json.loads(text.lower())
        return text

"""Parses YAML into a tree that remembers where each value was written.

Every scalar stays text until a key's reader asks for a type. YAML's implicit types are not used,
because they turn `22:22` into 1342 and `no` into false.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import yaml

from mxfleet.config.parsing.files import CURLY_QUOTED
from mxfleet.config.problems import ConfigError, Problem

MAX_DEPTH = 32
MAX_VALUES = 50_000  # An alias counts at its full size, and a long text counts as several.

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_TOO_DEEP = f"is nested more than {MAX_DEPTH} deep; flatten it"
_QUOTE = (
    "put quotes around a value that starts with a sign such as @ # ! * or {, or holds ': ', "
    "and around ${NAME} inside [ ] or { }"
)


@dataclass(frozen=True)
class Node:
    """A YAML value, with the file and line where it was written."""

    file: str
    line: int | None
    value: "str | tuple[Node, ...] | Mapping[str, Node] | None"
    plain: bool = False  # A scalar that was written without quotes.

    def find(self, *path: str) -> "Iterator[Node]":
        """The nodes at a path, in which `*` matches any key. Each entry of a list is searched."""
        if isinstance(self.value, tuple):
            for entry in self.value:
                yield from entry.find(*path)
        elif not path:
            yield self
        elif isinstance(self.value, Mapping):
            for key, node in self.value.items():
                if path[0] in ("*", key):
                    yield from node.find(*path[1:])


def parse(text: str, file: str, problems: list[Problem]) -> Node:
    """Parse YAML. Fatal errors raise `ConfigError`, and others are added to `problems`."""
    lines = re.split("[\n\x85\u2028\u2029]", text)
    try:
        return _Builder(file, lines, yaml.parse(text, _Loader), problems).document()
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_syntax_problem(error, file, lines)) from None
    except yaml.YAMLError:
        control = re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]", text)
        line = text.count("\n", 0, control.start()) + 1 if control else None
        raise ConfigError(Problem(file, line, "", "holds a control character; remove it")) from None


def _syntax_problem(error: yaml.MarkedYAMLError, file: str, lines: list[str]) -> Problem:
    # The error's own text quotes the line, which may hold a secret.
    unclosed = re.search("flow|quoted|simple key", error.context or "")
    mark = error.context_mark if unclosed else error.problem_mark
    number = min(mark.line, len(lines) - 1) if mark else 0
    if "nesting" in (error.problem or ""):  # The parser's own limit, which it may reach first.
        return Problem(file, number + 1, "", _TOO_DEEP)
    if re.match(r"[ -]*\t|\s*[\w-]+:\t", lines[number]):
        fix = "use spaces, not tabs"
    elif any("\u00a0" in line for line in lines[max(number - 1, 0) : number + 1]):
        fix = "this line or the one above holds a no-break space; retype it as an ordinary one"
    elif "escape" in (error.problem or ""):
        fix = "put text with backslashes in single quotes"
    else:
        fix = f"check the indentation, close every quote and bracket, and {_QUOTE}"
    key = re.match(r"[\s-]*(\w+):\s", lines[number])
    why = f"is not valid YAML ({error.problem}); {fix}"
    return Problem(file, number + 1, key[1] if key else "", why)


class _Builder:
    """Builds a tree of nodes from the parser's events, within limits on size and depth."""

    def __init__(
        self, file: str, lines: list[str], events: Iterator[yaml.Event], problems: list[Problem]
    ) -> None:
        self._file, self._lines, self._events, self._problems = file, lines, events, problems
        self._anchors: dict[str, tuple[Node, int, int]] = {}  # With its size and its height.
        self._unused: dict[str, Problem] = {}
        self._size = self._deepest = 0

    def document(self) -> Node:
        """Read all events and return the root node."""
        root = Node(self._file, None, None)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, "", 0)
                if root.value is None:
                    root = node
                elif node.value is not None:
                    raise self._error(event, "", "a second document starts here; remove the ---")
        self._problems += self._unused.values()
        return root

    def _report(self, event: yaml.Event, key: str, why: str) -> None:
        self._problems.append(Problem(self._file, _line(event), key, why))

    def _error(self, event: yaml.Event, key: str, why: str) -> ConfigError:
        return ConfigError(Problem(self._file, _line(event), key, why))

    def _count(self, event: yaml.Event, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, "", _TOO_DEEP)
        if self._size > MAX_VALUES:
            why = f"holds more than {MAX_VALUES:,} values, aliases included; shorten it"
            raise self._error(event, "", why)

    def _node(self, event: yaml.Event, key: str, depth: int) -> Node:
        anchor = getattr(event, "anchor", None)
        if isinstance(event, yaml.AliasEvent):
            if anchor not in self._anchors:
                raise self._error(event, key, "YAML reads a leading * as an alias; quote it")
            node, size, height = self._anchors[anchor]
            self._count(event, size, depth + height)
            self._unused.pop(anchor, None)
            return node
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, key, "YAML reads a leading ! as a tag; quote the value")
        size_before, deepest_before, self._deepest = self._size, self._deepest, depth
        self._count(event, 1 + len(getattr(event, "value", "")) // 100, depth)
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, key)
        elif isinstance(event, yaml.MappingStartEvent):
            node = Node(self._file, _line(event), self._mapping(key, depth + 1))
        else:
            entries = enumerate(self._until_end(), 1)
            nodes = tuple(self._node(each, f"{key}[{n}]", depth + 1) for n, each in entries)
            node = Node(self._file, _line(event), nodes)
        if anchor:
            self._anchors[anchor] = node, self._size - size_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _until_end(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _scalar(self, event: yaml.ScalarEvent, key: str) -> Node:
        plain = not event.style and not event.tag
        end = event.end_mark
        rest = ""
        if end and end.line < len(self._lines):
            rest = self._lines[end.line][end.column : end.column + 300]
        if plain and re.fullmatch(CURLY_QUOTED, event.value):
            why = "is in curly quotes; use straight ones, or put straight ones around them"
            self._report(event, key, why)
        if plain and re.match(r"\s*#[^\s#:]+:\S" if event.value else r"\s*#[^\s#]", rest):
            why = "YAML reads # as the start of a comment; quote the value, or put a space after #"
            self._report(event, key, why)
        if plain and event.anchor:
            why = "YAML reads a leading & as an anchor, and nothing uses this one; quote the value"
            self._unused[event.anchor] = Problem(self._file, _line(event), key, why)
        value = None if plain and event.value in _NULLS else event.value
        return Node(self._file, _line(event), value, plain)

    def _mapping(self, key: str, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for event in self._until_end():
            if not isinstance(event, yaml.ScalarEvent) or event.tag:
                raise self._error(event, key, f"a key must be plain text; {_QUOTE}")
            name, path = event.value, join(key, event.value)
            node = self._node(next(self._events), path, depth)
            if name == "<<":
                for source in node.find():
                    if not isinstance(source.value, Mapping):
                        raise self._error(event, path, "merges mappings only; give it an alias")
                    merged = {**source.value, **merged}
            elif name in own:
                why = f"is repeated (first on line {own[name].line}); keep one, or join the two"
                self._report(event, path, why)
            else:
                own[name] = replace(node, line=_line(event))
        return merged | own


def join(path: str, name: str) -> str:
    """Append a key to a dotted path, for use in error messages."""
    # With no space after its colon, a value that may be a secret becomes part of the key.
    shown = re.sub(r"([:= ]).+", r"\1...", name, flags=re.DOTALL)[:60]
    return f"{path}.{shown}" if path else shown


def _line(event: yaml.Event) -> int | None:
    return event.start_mark.line + 1 if event.start_mark else None

"""Rewrites a tool's JSON Schema into one that providers accept, and maps renamed properties back.

A provider rejects the whole request if it does not support one schema. The rewritten schema only
guides the model and may allow more than the original. The gate checks the original.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from mxfleet.core.values.llm import Item, ModelItem, Request
from mxfleet.core.values.tool_calls import ToolCall, ToolSpec
from mxfleet.llm.answer import to_json

Schema = dict[str, Any]

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic's rule.
_BASIC_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")  # Gemini's.
_UNPORTABLE_REGEX = re.compile(r"\\[pPk]|\(\?[^:]")  # Unicode classes, look-around, named groups.
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_HINTS = ("enum", "const", "default", "format", "pattern", *_BOUNDS, *_COUNTS)
_BASIC = ("type", "description", "properties", "required", "items")
_MAX_DEPTH = 16
_MAX_INLINED = 20_000  # Characters for each tool, since inlining can grow exponentially.


@dataclass
class Names:
    """Records which properties of a value were renamed. An array's items share its entry."""

    aliases: dict[str, str] = field(default_factory=dict)  # By original name.
    inner: dict[str | None, "Names"] = field(default_factory=dict)  # None: any other property.

    def translate(self, value: Any, *, back: bool) -> Any:
        """Rename properties to the aliases that a model sees, or to the originals if `back`."""
        if isinstance(value, list | tuple):
            return [self.translate(each, back=back) for each in value]
        if not isinstance(value, Mapping):
            return value
        originals = {alias: name for name, alias in self.aliases.items()} if back else {}
        result = {}
        for key, each in value.items():
            name = str(originals.get(key, key))
            inner = self.inner.get(name) or self.inner.get(None)
            renamed = name if back else self.aliases.get(name, name)
            result[renamed] = inner.translate(each, back=back) if inner else each
        return result


@dataclass(frozen=True)
class Offered:
    """A tool as it is shown to one provider."""

    spec: ToolSpec
    names: Names


def adapt(tool: ToolSpec, *, basic: bool) -> Offered:
    """Make a tool's schema portable. With `basic`, keep only the keywords that any server reads."""
    try:
        root = json.loads(json.dumps(dict(tool.parameters)), parse_constant=lambda _: None)
    except (TypeError, ValueError, RecursionError):
        root = {}
    names = Names()
    schema = _flattened(_Rewriter(root, basic).rewrite(root, names, ("#",), 0))
    schema = {key: schema[key] for key in schema if key not in (*_HINTS, "items")}
    schema |= {"type": "object", "properties": schema.get("properties", {})}
    return Offered(replace(tool, parameters=_basic(schema) if basic else schema), names)


def offering(request: Request, tools: Mapping[str, Offered]) -> Request:
    """Return the request with these tools, and with its earlier calls using their aliases."""

    def renamed(item: Item) -> Item:
        if not isinstance(item, ModelItem):
            return item
        return replace(item, calls=tuple(translated(c, tools, back=False) for c in item.calls))

    specs = tuple(tool.spec for tool in tools.values())
    return replace(request, tools=specs, current=tuple(map(renamed, request.current)))


def translated(call: ToolCall, tools: Mapping[str, Offered], *, back: bool) -> ToolCall:
    """Rename a call's arguments to the model's aliases, or to the originals if `back`."""
    if call.tool not in tools:
        return call
    return replace(call, arguments=tools[call.tool].names.translate(call.arguments, back=back))


class _Rewriter:
    """Inlines references, renames properties, and drops keywords that are unknown or malformed."""

    def __init__(self, root: Schema, basic: bool) -> None:
        self._root = root
        self._allowed = _BASIC_NAME if basic else _NAME
        self._budget = _MAX_INLINED

    def rewrite(self, node: object, names: Names, refs: tuple[str, ...], depth: int) -> Schema:
        if not isinstance(node, dict):
            return {}
        if isinstance(ref := node.get("$ref"), str):
            target = self._target(ref)
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            if ref in refs or self._budget < 0 or depth > _MAX_DEPTH:
                target = {"type": target.get("type")}
            self._budget -= len(json.dumps(target))
            return self.rewrite(target | siblings, names, (*refs, ref), depth + 1)

        def below(inner: object, names: Names) -> Schema:
            return self.rewrite(inner, names, refs, depth + 1) if depth < _MAX_DEPTH else {}

        schema: Schema = {}
        for key, value in node.items():
            match key, value:
                case "type", _:
                    given = value if isinstance(value, list) else [value]
                    if kinds := [kind for kind in _TYPES if kind in given]:
                        schema[key] = kinds if len(kinds) > 1 else kinds[0]
                case "properties", dict():
                    schema[key] = {
                        self._alias(name, names): below(each, names.inner.setdefault(name, Names()))
                        for name, each in value.items()
                        if each is not False
                    }
                case "required", list():
                    named = dict.fromkeys(name for name in value if isinstance(name, str))
                    schema[key] = [self._alias(name, names) for name in named]
                case "additionalProperties", dict():
                    schema[key] = below(value, names.inner.setdefault(None, Names()))
                case (("items" | "prefixItems"), [_, *_]):
                    schema["items"] = {"anyOf": [below(each, names) for each in value]}
                case "items", dict():
                    schema.setdefault(key, below(value, names))
                case _, [_, *_] if key in _COMBINATORS:
                    schema[key] = [below(each, names) for each in value]
                case _ if _well_formed(key, value):
                    schema[key] = value
        if not _portable_regex(schema.get("pattern", "")):
            _describe(schema, f"pattern: {schema.pop('pattern')}")
        if "array" in schema.get("type", ""):
            schema.setdefault("items", {})
        return schema

    def _target(self, ref: str) -> Schema:
        """Resolve a reference within the schema. External references are not followed."""
        start, *steps = unquote(ref).split("/")
        node: object = self._root if start == "#" else None
        for step in steps:
            if isinstance(node, list):
                node = {str(index): each for index, each in enumerate(node)}
            key = step.replace("~1", "/").replace("~0", "~")
            node = node.get(key) if isinstance(node, dict) else None
        return node if isinstance(node, dict) else {}

    def _alias(self, name: str, names: Names) -> str:
        if self._allowed.fullmatch(name):
            return name
        # The hash keeps `a[b]` apart from `a_b`, and is the same in every request.
        stem = re.sub(r"^[^A-Za-z]+", "", "_".join(re.findall(r"[A-Za-z0-9]+", name)))
        digest = sha256(name.encode(errors="surrogatepass")).hexdigest()[:6]
        return names.aliases.setdefault(name, f"{stem[:56]}_{digest}")


def _well_formed(key: str, value: object) -> bool:
    if key in _BOUNDS:
        if isinstance(value, bool) or not isinstance(value, int | float):
            return False
        return key != "multipleOf" or value > 0
    if key in _COUNTS:
        return type(value) is int and value >= 0
    if key in ("description", "title", "format", "pattern"):
        return isinstance(value, str)
    if key in ("additionalProperties", "uniqueItems"):
        return isinstance(value, bool)
    if key == "enum":
        return isinstance(value, list) and bool(value)
    return key in ("const", "default")


def _portable_regex(pattern: str) -> bool:
    try:
        return not _UNPORTABLE_REGEX.search(pattern) and bool(re.compile(pattern))
    except (re.error, OverflowError, RecursionError):
        return False


def _describe(schema: Schema, note: str) -> None:
    schema["description"] = f"{schema.get('description', '')} ({note})".strip()


def _flattened(schema: Schema) -> Schema:
    """Merge a schema's `allOf`, `anyOf` and `oneOf` into it, and say in words what they require."""
    merged = {key: value for key, value in schema.items() if key not in _COMBINATORS}
    for key in _COMBINATORS:
        branches = [_flattened(b) for b in schema.get(key, ()) if b.get("type") != "null"]
        if not branches:
            continue
        variants: dict[str, list[Schema]] = {}
        for branch in branches:
            for name, each in branch.get("properties", {}).items():
                if each not in variants.setdefault(name, []):
                    variants[name].append(each)
        if variants:
            own = merged.get("properties", {})
            joiner = "allOf" if key == "allOf" else "anyOf"
            found = {n: v[0] if len(v) == 1 else {joiner: v} for n, v in variants.items()}
            merged["properties"] = own | {n: v | own.get(n, {}) for n, v in found.items()}
        needs = [branch.get("required", []) for branch in branches]
        always = [n for need in needs for n in need if key == "allOf" or all(n in o for o in needs)]
        if always:
            merged["required"] = list(dict.fromkeys([*merged.get("required", []), *always]))
        if all(set(need) - set(always) for need in needs):
            _describe(merged, "give " + " or ".join(" and ".join(need) for need in needs))
        single = key == "allOf" or len(branches) == 1
        for branch in branches if single else [_common(branches)]:
            merged = branch | merged
    return merged


def _common(branches: list[Schema]) -> Schema:
    """Approximate several schemas by the first one's type and all of their fixed values."""
    common: Schema = {key: branches[0][key] for key in ("type", "items") if key in branches[0]}
    if all("enum" in branch or "const" in branch for branch in branches):
        common["enum"] = [v for b in branches for v in b.get("enum") or [b["const"]]]
    return common


def _basic(schema: Schema) -> Schema:
    """Keep only types, properties and string enums. Other limits move into the description."""
    schema = _flattened(schema)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    basic = {key: schema[key] for key in _BASIC if key in schema}
    if isinstance(kinds := basic.get("type"), list):
        basic["type"] = kinds[0]
    if "properties" in basic:
        basic.setdefault("type", "object")
    elif "items" in basic:
        basic.setdefault("type", "array")
    strings = "enum" in schema and all(each and isinstance(each, str) for each in schema["enum"])
    if strings and basic.setdefault("type", "string") == "string":
        basic["enum"] = schema.pop("enum")
    properties, required = basic.pop("properties", {}), basic.pop("required", [])
    items = basic.pop("items", {})
    if basic.get("type") == "array":
        basic["items"] = _basic(items)
    if basic.get("type") == "object":
        basic["properties"] = {name: _basic(each) for name, each in properties.items()}
        if required := [name for name in required if name in properties]:
            basic["required"] = required
    if hints := [f"{key}: {to_json(schema[key])}" for key in _HINTS if key in schema]:
        _describe(basic, ", ".join(hints))
    return basic

"""Makes a JSON Schema from the declared keys, for editors and CI."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from mxfleet.config.keys.declare import Key, Keys, Type


def json_schema(root: type[Keys]) -> dict[str, Any]:
    """The schema of a whole file. It requires no key, because the fleet's defaults may give it."""
    definitions = {keys.title(): schema for keys, schema in mappings_under(root).items()}
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **definitions[root.title()], "$defs": definitions}


def mappings_under(root: type[Keys]) -> dict[type[Keys], dict[str, Any]]:
    """Every `Keys` class that can occur in `root`, parents first, each with its own schema."""
    found: dict[type[Keys], dict[str, Any]] = {}

    def resolve(part: Any) -> Any:
        match part:
            case Type():
                return resolve(part.schema)
            case dict():
                return {name: resolve(value) for name, value in part.items()}
            case list() | tuple():
                return [resolve(value) for value in part]
            case type() if issubclass(part, Keys):
                if part not in found:
                    found[part] = {}  # A mapping may contain itself, as `when` does.
                    found[part] = resolve(_mapping(part))
                return {"$ref": f"#/$defs/{part.title()}"}
        return resolve(part()) if callable(part) else part

    resolve(root)
    return found


def _mapping(keys: type[Keys]) -> dict[str, Any]:
    descriptions = _descriptions(keys)
    properties = {
        name.rstrip("_"): {"description": descriptions[name], "allOf": [key.type]}
        | _default(keys, name, key)
        for name, key in keys.declared.items()
    }
    shape = {"type": ["object", "null"], "properties": properties, "additionalProperties": False}
    return {"description": inspect.getdoc(keys), **shape}


def _default(keys: type[Keys], name: str, key: Key) -> dict[str, Any]:
    value = getattr(keys.core_value, key.into or name, None) if key.default is None else key.default
    is_shown = isinstance(value, str | int | float) and value != ""
    return {"default": key.type.show(value)} if is_shown else {}


def _descriptions(keys: type[Keys]) -> dict[str, str]:
    """The docstring below each key. Python does not keep these, so they come from the source."""
    found = {}
    for each in keys.__mro__[: keys.__mro__.index(Keys)]:
        for pair in pairwise(ast.iter_child_nodes(ast.parse(inspect.getsource(each)).body[0])):
            match pair:
                case ast.Assign(targets=[ast.Name(name)]), ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
    return found

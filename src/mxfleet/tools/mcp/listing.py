"""Stops one malformed tool in a server's list from hiding all the others.

The SDK validates a page of tools as a whole, so each entry is repaired or dropped before that.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import structlog
from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from jsonschema.validators import validator_for

from mxfleet.core.regex import patterns
from mxfleet.core.values.tool_calls import Json

log = structlog.get_logger()

_FORMATS = FormatChecker(formats=())


@dataclass
class RepairListing:
    """Middleware for the SDK's client that repairs tool lists. It logs each dropped tool once."""

    server: str
    logged: set[str] = field(default_factory=set)

    async def __call__(self, message: Any, call_next: Any) -> Any:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        tools = []
        for entry in result["tools"]:
            if tool := _repaired(entry):
                tools.append(tool)
            elif (name := _name(entry)[:100]) not in self.logged:
                self.logged.add(name)
                log.warning("a malformed MCP tool is left out", server=self.server, tool=name)
        return {**result, "tools": tools}


def schema_error(schema: Json) -> str:
    """Return why this is not a valid JSON Schema, or an empty string if it is valid."""
    try:
        kind: Any = validator_for(schema, Draft202012Validator)
        kind.check_schema(dict(schema), format_checker=_FORMATS)
    except SchemaError as error:
        return f"{error.json_path}: {error.message}"
    except Exception as error:  # A server's schema can be wrong in any way.
        return type(error).__name__
    return ""


@_FORMATS.checks("regex", raises=re.error)
def _is_pattern(value: object) -> bool:
    return not isinstance(value, str) or bool(patterns.for_schema(value))


def _name(entry: object) -> str:
    name = entry.get("name") if isinstance(entry, dict) else None
    return name if isinstance(name, str) else ""


def _repaired(entry: Any) -> dict[str, Any] | None:
    """Return the fields that we use, in a form that the SDK accepts, or None if that fails."""
    if not _name(entry) or not isinstance(given := entry.get("inputSchema") or {}, dict):
        return None
    # Some servers write null for an empty list or map.
    schema: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    kind, properties = schema.get("type", "object"), schema.setdefault("properties", {})
    required = schema.get("required", [])
    if not (
        "object" in (kind if isinstance(kind, list) else [kind])
        and isinstance(schema.get("$schema", ""), str)
        and isinstance(properties, dict)
        and all(isinstance(each, dict | bool) for each in properties.values())
        and isinstance(required, list)
        and all(isinstance(each, str) for each in required)
    ):
        return None
    description = entry.get("description")
    return {
        "name": entry["name"],
        "description": description if isinstance(description, str) else "",
        "inputSchema": {**schema, "type": "object"},
    }

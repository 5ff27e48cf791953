"""Builds the JSON Schema of a tool's arguments."""

from collections.abc import Collection

from mxfleet.core.values.tool_calls import Json


def text(description: str, max_length: int) -> Json:
    """A string argument. The model reads the description."""
    return {"type": "string", "description": description, "maxLength": max_length}


def arguments(*, optional: Collection[str] = (), **properties: Json) -> Json:
    """An object with only these properties. All but the `optional` ones are required."""
    return {
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if name not in optional],
        "additionalProperties": False,
    }

"""The JSON Schema of a built-in tool's arguments."""

from collections.abc import Collection

from mxfleet.core.values.tool_calls import Json


def text(description: str, longest: int) -> Json:
    return {"type": "string", "description": description, "maxLength": longest}


def arguments(*, optional: Collection[str] = (), **properties: Json) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if name not in optional],
        "additionalProperties": False,
    }

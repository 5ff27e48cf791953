"""Reads untrusted JSON, in which any field can be missing or have any type."""

import re
from typing import Any

Json = dict[str, Any]

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def clean(value: str) -> str:
    """Replace the characters that UTF-8 or a database cannot store."""
    return _UNSTORABLE.sub("\ufffd", value)


def _at(value: object, path: tuple[str, ...]) -> object:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def text(value: object, *path: str) -> str:
    """Return the cleaned string at `path`, or an empty string."""
    found = _at(value, path)
    return clean(found) if isinstance(found, str) else ""


def number(value: object, *path: str) -> int | None:
    """Return the integer at `path` if it is in JSON's safe range, or None."""
    found = _at(value, path)
    return found if type(found) is int and abs(found) < 2**53 else None


def mapping(value: object, *path: str) -> Json:
    """Return the object at `path`, or an empty one."""
    found = _at(value, path)
    return found if isinstance(found, dict) else {}


def mappings(value: object, *path: str) -> list[Json]:
    """Return the objects in the list at `path`."""
    found = _at(value, path)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def texts(value: object, *path: str) -> list[str]:
    """Return the cleaned strings in the list at `path`."""
    found = _at(value, path)
    items = found if isinstance(found, list) else []
    return [clean(item) for item in items if isinstance(item, str)]

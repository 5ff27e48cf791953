"""Puts the regexes in a tool's JSON schema under the same time limit as any other."""

from functools import cache
from importlib import import_module
from types import SimpleNamespace

from mxfleet.core.regex import patterns


@cache
def limit() -> None:
    """Make jsonschema raise `TooSlow` where it would hang, and read ECMA-262 patterns.

    It has no setting for this. Replacing its `pattern` keyword would miss `patternProperties`,
    the keywords that depend on that, and any part of a schema that names its own `$schema`.
    """
    for name in ("_keywords", "_legacy_keywords", "_utils"):
        vars(import_module(f"jsonschema.{name}"))["re"] = SimpleNamespace(search=_search)


def _search(pattern: str, text: str) -> bool:
    return patterns.occurs(patterns.for_schema(pattern), text)

"""Detects regexes that are likely to be very slow on some text."""

import re
from collections.abc import Iterator
from typing import Any

from mxfleet.core.regex import patterns
from mxfleet.core.regex.syntax import UNBOUNDED, Tree, parse

_BACKTRACKING = ("MAX_REPEAT", "MIN_REPEAT")
_SAMPLES = {"CATEGORY_DIGIT": "1", "CATEGORY_SPACE": " ", "CATEGORY_NOT_WORD": " "}
_REPEATED = 500
_MAX_PROBES = 40


def is_slow(pattern: re.Pattern[str], *, whole: bool = False) -> bool:
    """Whether it nests repeats as `(a+)+` does, or times out on a text made to nearly match it.

    `whole` is for a pattern that must match all of a text.
    """
    tree = parse(pattern)
    repeats = list(_repeats(tree, ""))
    if any(most == UNBOUNDED and _can_be_one_repeat(body) for _, most, body in repeats):
        return True
    probes = (
        f"{before}{each * (_REPEATED // len(each))}\0\n\0"
        for before, _, body in repeats[:_MAX_PROBES]
        if (each := _sample(body))
    )
    try:
        for probe in probes:
            (patterns.fits if whole else patterns.search)(pattern, probe)
    except patterns.TooSlow:
        return True
    return False


def _inner(operation: object, argument: Any) -> list[Tree]:
    if str(operation) == "BRANCH":
        return list(argument[1])
    return [argument[-1]] if str(operation) in ("SUBPATTERN", *_BACKTRACKING) else []


def _repeats(tree: Tree, before: str) -> Iterator[tuple[str, int, Tree]]:
    """Yield each repeat: a text that matches up to it, its upper bound and its body."""
    for operation, argument in tree:
        if str(operation) in _BACKTRACKING:
            yield before, argument[1], argument[2]
        for inner in _inner(operation, argument):
            yield from _repeats(inner, before)
        before += _sample([(operation, argument)])


def _can_be_one_repeat(tree: Tree) -> bool:
    """Whether this can match with just one unbounded repeat, because all the rest is optional."""
    return any(
        (str(operation) in _BACKTRACKING and argument[1] == UNBOUNDED)
        or any(map(_can_be_one_repeat, _inner(operation, argument)))
        for at, (operation, argument) in enumerate(tree)
        if not tree[:at].getwidth()[0] and not tree[at + 1 :].getwidth()[0]
    )


def _sample(tree: Tree) -> str:
    """A short text that is likely to match."""
    text = ""
    for operation, argument in tree:
        match str(operation):
            case "LITERAL":
                text += chr(argument)
            case "RANGE":
                text += chr(argument[0])
            case "IN":
                text += _sample(argument[:1])
            case "ANY" | "NOT_LITERAL" | "NEGATE" | "CATEGORY":
                text += _SAMPLES.get(str(argument), "a")
            case name if inner := _inner(operation, argument):
                times = min(argument[0], _REPEATED) if name in _BACKTRACKING else 1
                text += _sample(inner[0]) * times
    return text[:_REPEATED]

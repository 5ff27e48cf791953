"""Guesses what a mistyped host, argument or command line meant, where a wrong guess does harm.

A guess differs from what was typed only in how it is written, or by one slip of a finger. Another
number or another word names another thing, and so does a text that could mean two.
"""

import re
from collections.abc import Iterable

_LONGEST = 300
_PART = re.compile(r"\d+|[^\W\d_]+")
_ADDRESS = re.compile(r"(?:\w+://)?(?:[^@]*@)?(.*?)(?::\d*)?/?", re.DOTALL)


def name(typed: str, known: Iterable[str]) -> str | None:
    """The one known name that this is a misspelling of."""
    if len(typed) > _LONGEST or not (mine := _parts(typed)):
        return None
    parts = {each: _parts(each) for each in known}
    same = [each for each, theirs in parts.items() if theirs == mine]
    return _only(same or [each for each, theirs in parts.items() if _one_slip(mine, theirs)])


def host(typed: str, known: Iterable[str]) -> str | None:
    """As `name`, but a user, a port or a domain may have been typed with it."""
    names, address = list(known), _ADDRESS.fullmatch(typed[: _LONGEST + 1])
    bare = address[1] if address else typed
    short, _, domain = bare.partition(".")
    # In `web1.eu`, the rest may be what tells two hosts apart.
    return name(bare, names) or (name(short, names) if "." in domain else None)


def line(typed: str, templates: Iterable[str]) -> str | None:
    """The one template that has these words, each perhaps misspelt. Its values may be missing."""
    words = typed.split()

    def is_meant(template: list[str]) -> bool:
        return (
            len(words) <= len(template)
            and all("{" in each for each in template[len(words) :])
            and all(
                "{" in theirs or mine == theirs or name(mine, [theirs])
                for mine, theirs in zip(words, template, strict=False)
            )
        )

    return _only([each for each in dict.fromkeys(templates) if is_meant(each.split())])


def _only(found: list[str]) -> str | None:
    return found[0] if len(found) == 1 else None


def _parts(text: str) -> list[str]:
    """Words and numbers, without case, separators or leading zeros."""
    return [each.lstrip("0") or "0" for each in _PART.findall(text.casefold())]


def _one_slip(mine: list[str], theirs: list[str]) -> bool:
    if len(mine) != len(theirs):
        return False
    differing = [pair for pair in zip(mine, theirs, strict=True) if pair[0] != pair[1]]
    return len(differing) == 1 and "".join(differing[0]).isalpha() and _is_typo(*differing[0])


def _is_typo(one: str, other: str) -> bool:
    """A word's first and last letters often tell things apart, as in `weba` and `webb`."""
    short, long = sorted((one, other), key=len)
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    inside = 0 < at < len(long) - 1
    if len(short) != len(long):
        doubled = at > 1 and long[at] == long[at - 1]
        return short[at:] == long[at + 1 :] and (inside or doubled or (at > 0 and len(long) > 4))
    if short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]:
        return len(long) > 2
    return short[at + 1 :] == long[at + 1 :] and inside and len(long) > 4

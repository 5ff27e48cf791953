"""Suggests what a mistyped host, argument or command line meant.

A wrong suggestion could do harm, so one may differ from the typed text only in case and separators,
or by one typo. A different number or word, or an ambiguous text, gets none.
"""

import re
from collections.abc import Iterable

_LONGEST = 300
_PART = re.compile(r"\d+|[^\W\d_]+")
_ADDRESS = re.compile(r"(?:\w+://)?(?:[^@]*@)?(.*?)(?::\d*)?/?", re.DOTALL)


def name(typed: str, known: Iterable[str]) -> str | None:
    """Return the known name that this is a misspelling of, if there is exactly one."""
    if len(typed) > _LONGEST or not (mine := _parts(typed)):
        return None
    parts = {each: _parts(each) for each in known}
    same = [each for each, theirs in parts.items() if theirs == mine]
    close = [each for each, theirs in parts.items() if _differs_by_a_typo(mine, theirs)]
    return _only(same or close)


def host(typed: str, known: Iterable[str]) -> str | None:
    """Like `name`, but ignore a user, a port or a domain that was typed with it."""
    names, address = list(known), _ADDRESS.fullmatch(typed[: _LONGEST + 1])
    bare = address[1] if address else typed
    short, _, domain = bare.partition(".")
    # In `web1.eu`, the suffix may be what distinguishes two hosts, so it is kept.
    return name(bare, names) or (name(short, names) if "." in domain else None)


def line(typed: str, templates: Iterable[str]) -> str | None:
    """Return the only template with these words, allowing typos and missing values."""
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


def _differs_by_a_typo(mine: list[str], theirs: list[str]) -> bool:
    if len(mine) != len(theirs):
        return False
    differing = [pair for pair in zip(mine, theirs, strict=True) if pair[0] != pair[1]]
    return len(differing) == 1 and "".join(differing[0]).isalpha() and _is_typo(*differing[0])


def _is_typo(one: str, other: str) -> bool:
    """Whether two words differ by one typo.

    A changed first or last letter is not one, because it often distinguishes names, as in `weba`
    and `webb`.
    """
    short, long = sorted((one, other), key=len)
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    inside = 0 < at < len(long) - 1
    if len(short) != len(long):
        doubled = at > 1 and long[at] == long[at - 1]
        return short[at:] == long[at + 1 :] and (inside or doubled or (at > 0 and len(long) > 4))
    if short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]:
        return len(long) > 2
    return short[at + 1 :] == long[at + 1 :] and inside and len(long) > 4

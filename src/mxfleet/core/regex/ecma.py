"""Translates a pattern from ECMA-262, the regex dialect of JSON Schema, for the `regex` package.

`re` rejects much of that dialect, such as `\\p{L}`, `(?<name>…)` and `[^]`. `regex` accepts most of
it, but reads `$`, `\\d`, `\\w`, braces and sets differently, so those are rewritten.
"""

import re

from mxfleet.core.regex.syntax import character

_ESCAPE = (
    r"\\(?:[pP]\{[^}]*\}|u\{[0-9a-fA-F]+\}|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    r"|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|c[A-Za-z]|k<\w+>|[pP][A-Z]|.)"
)
_TOKEN = re.compile(rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*\]|\{{[0-9]+(?:,[0-9]*)?\}}|.", re.DOTALL)
_MEMBER = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)

_ANY = r"\x00-\U0010ffff"
_CLASSES = {"d": "0-9", "w": "A-Za-z0-9_", "s": r"\t-\r\p{Zs}\u2028\u2029\ufeff"}
_OUTSIDE_A_SET = {
    "$": r"\Z",
    ".": rf"[{_ANY}--[\n\r\u2028\u2029]]",
    "{": r"\{",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
}


def translate(pattern: str) -> str:
    """Return the same pattern for `regex.V1`, which will reject it if it is malformed."""
    return "".join(map(_token, _TOKEN.findall(pattern)))


def _token(token: str) -> str:
    if token.startswith("[") and len(token) > 1:
        negated = token.startswith("[^")
        members = "".join(_member(*each) for each in _MEMBER.findall(token[1 + negated : -1]))
        if not members:
            return f"[{_ANY}]" if negated else "(?!)"
        return f"[{_ANY}--[{members}]]" if negated else f"[{members}]"
    return _OUTSIDE_A_SET.get(token) or (_escape(token) if token.startswith("\\") else token)


def _member(first: str, last: str) -> str:
    ends = [
        _escape(each) if each.startswith("\\") else character(ord(each))
        for each in filter(None, (first, last))
    ]
    # Next to a class, as in `[\w-.]`, a dash is a literal.
    return (r"\-" if any(each.startswith("[") for each in ends) else "-").join(ends)


def _escape(escape: str) -> str:
    letter, rest = escape[1:2], escape[2:]
    if members := _CLASSES.get(letter.lower()):
        return f"[{members}]" if letter.islower() else f"[{_ANY}--[{members}]]"
    if letter in ("p", "P") and rest:
        return f"[{escape}]"
    if letter == "u" and rest.startswith("{"):
        return character(int(rest[1:-1], 16))
    if letter == "u" and "\\" in rest:  # A surrogate pair.
        return character(0x10000 + (int(rest[:4], 16) - 0xD800 << 10) + int(rest[6:], 16) - 0xDC00)
    if letter == "c" and rest:
        return character(ord(rest) % 32)
    return rf"\g{rest}" if letter == "k" and rest else escape

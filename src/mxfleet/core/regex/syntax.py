"""Translates a pattern from `re` for the `regex` package, which has timeouts.

The two differ on `[[:alpha:]]`, `{e<=1}`, `\\w`, `\\s`, `\\b` and letter case. So `re` parses the
pattern, and each part is rewritten in a form that is not ambiguous.
"""

import re
from functools import cache
from importlib import import_module
from typing import Any

Tree = Any  # A sequence of (operation, argument), from the parser of `re`.

_CLASSES = {  # In Unicode, and in ASCII.
    "DIGIT": (r"\p{Nd}", "0-9"),
    "SPACE": (r"\p{White_Space}\x1c-\x1f", r"\t-\r\x20"),
    "WORD": (r"\p{L}\p{N}_", "a-zA-Z0-9_"),
}
_REPEATS = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}
_LAST_CASED = 0x1F189

_parser = import_module("re._parser")
UNBOUNDED: int = _parser.MAXREPEAT


def parse(pattern: re.Pattern[str]) -> Tree:
    """Return the syntax tree that `re` builds for the pattern."""
    return _parser.parse(pattern.pattern, pattern.flags)


def translate(pattern: re.Pattern[str]) -> str:
    """The same pattern for `regex.V1`, with the same numbers for its groups and no names."""
    return _sequence(parse(pattern), pattern.flags)


def _sequence(tree: Tree, flags: int) -> str:
    return "".join(_part(str(operation), argument, flags) for operation, argument in tree)


def _part(operation: str, argument: Any, flags: int) -> str:
    match operation, argument:
        case "LITERAL" | "NOT_LITERAL", code:
            return _set([("LITERAL", code)], operation == "NOT_LITERAL", flags)
        case "IN", members:
            negated = str(members[0][0]) == "NEGATE"
            return _set(members[negated:], negated, flags)
        case "ANY", _:
            return "(?s:.)" if flags & re.DOTALL else "."
        case "AT", place:
            return _anchor(str(place), flags)
        case "BRANCH", (_, choices):
            return f"(?:{'|'.join(_sequence(choice, flags) for choice in choices)})"
        case "SUBPATTERN", (number, added, removed, inner):
            flags = flags & ~re.ASCII if added & re.UNICODE else flags
            return f"({'' if number else '?:'}{_sequence(inner, (flags | added) & ~removed)})"
        case "ATOMIC_GROUP", inner:
            return f"(?>{_sequence(inner, flags)})"
        case "ASSERT" | "ASSERT_NOT", (direction, inner):
            kind = "<" * (direction < 0) + ("=" if operation == "ASSERT" else "!")
            return f"(?{kind}{_sequence(inner, flags)})"
        case "GROUPREF", number:
            return rf"(?i-f:\g<{number}>)" if flags & re.IGNORECASE else rf"\g<{number}>"
        case "GROUPREF_EXISTS", (number, yes, no):
            return f"(?({number}){_sequence(yes, flags)}|{_sequence(no or (), flags)})"
        case "FAILURE", _:
            return "(?!)"
    least, most, inner = argument
    count = f"{{{least},{'' if most == UNBOUNDED else most}}}"
    return f"(?:{_sequence(inner, flags)}){count}{_REPEATS[operation]}"


def _anchor(place: str, flags: int) -> str:
    word = f"[{_CLASSES['WORD'][bool(flags & re.ASCII)]}]"
    lines = "m" if flags & re.MULTILINE else ""
    if_empty = "" if re.match(r"\B", "") else r"(?!\A\Z)"  # It depends on Python's version.
    return {
        "AT_BEGINNING": f"(?{lines}:^)",
        "AT_END": f"(?{lines}:$)",
        "AT_BEGINNING_STRING": r"\A",
        "AT_END_STRING": r"\Z",
        "AT_BOUNDARY": f"(?(?<={word})(?!{word})|(?={word}))",
        "AT_NON_BOUNDARY": f"(?(?<={word})(?={word})|(?!{word})){if_empty}",
    }[place]


def _set(members: Tree, negated: bool, flags: int) -> str:
    listed, classes = "", ""
    for kind, value in members:
        if str(kind) == "CATEGORY":
            named = _CLASSES[str(value).rpartition("_")[2]][bool(flags & re.ASCII)]
            classes += f"[^{named}]" if "_NOT_" in str(value) else named
        else:
            listed += "-".join(map(character, value if str(kind) == "RANGE" else [value]))
    if listed and flags & re.IGNORECASE:
        listed += _other_cases(listed, flags & re.ASCII)
    # `regex` merges negated sets wrongly, as in `[^a]|[^b]`, so this subtracts instead.
    return rf"[\x00-\U0010ffff--[{listed}{classes}]]" if negated else f"[{listed}{classes}]"


def character(code: int) -> str:
    """Write a code point as an escape that is a literal anywhere in a pattern."""
    return rf"\U{code:08x}"


@cache
def _other_cases(listed: str, flags: int) -> str:
    """The characters that `re` adds to a set when it ignores case."""
    found = re.findall(f"(?i:[{listed}])(?<![{listed}])", _cased(), flags)
    return "".join(character(ord(each)) for each in found)


@cache
def _cased() -> str:
    return "".join(each for each in map(chr, range(_LAST_CASED)) if each.lower() != each.upper())

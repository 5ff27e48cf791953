"""Detects a block that is only part of a file. Saving it as that file would destroy the rest."""

import re
from typing import Literal

# How an answer introduces a block: as all of a file, by the file's name alone, in a sentence about
# the file, or as something to add to it.
Claim = Literal["whole", "named", "mentioned", "addition"]

_DOTS = re.compile(r"\.\.\.|…")
_COMMENT = re.compile(r"(?:#|//|/\*|\{/\*|--|;|<!--)+ *(.*?)[ */>}-]*")
_LEFT_OUT = re.compile(
    r"(?i)\W*(?:(?:the |el )?(?:rest of|resto del?) (?:the |la |your )?(?:file|code|archivo|código)"
    r"|(?:existing|remaining|previous|other) (?:code|functions|methods|lines)\W*$)"
    r"|.*\b(?:(?:remains?|stays?|rest|else)(?: is)? (?:unchanged|the same)|omitted for brevity)"
)
_NUMBERED = re.compile(r" *\d+(?:[:|] | +\||\t)")
_KEY = re.compile(r"[^=:(]*")
_LONGEST_NOTE = 120


def is_excerpt(block: str, file: str, claim: Claim) -> bool:
    """Whether the block is only a part of the file, either of its old or of its new version."""
    new, old = _lines(block), _lines(file)
    if not old:
        return claim == "mentioned" and (_is_indented(block) or any(map(_marks_a_gap, new)))
    known = set(old)
    if claim == "addition" and not known <= set(new):
        return True
    if any(_marks_a_gap(line) for line in new if line not in known):
        return True
    if _is_indented(block) and not _is_indented(file):
        return True
    if new and all(map(_NUMBERED.match, new)) and not _NUMBERED.match(old[0]):
        return True
    if claim == "whole" or len(new) >= len(old):
        return False
    keeps_ends = bool(new) and (_key(new[0]), _key(new[-1])) == (_key(old[0]), _key(old[-1]))
    is_quote = "\n".join(new) in "\n".join(old)
    is_small = len(new) < len(old) * (0.5 if keeps_ends else 0.75)
    if claim == "mentioned":
        return is_quote or is_small
    # A short block that has nothing in common with the file is a rewrite.
    keys = {key for key in map(_key, old) if any(map(str.isalnum, key))}
    return is_small and (is_quote or not keys.isdisjoint(map(_key, new)))


def _lines(text: str) -> list[str]:
    return [bare for line in text.splitlines() if (bare := line.strip())]


def _is_indented(text: str) -> bool:
    return next((line[0] in " \t" for line in text.splitlines() if line.strip()), False)


def _key(line: str) -> str:
    """Return the name that a line defines or sets, which usually survives an edit of the line."""
    found = _KEY.match(line)
    return found[0].strip() if found else line


def _marks_a_gap(line: str) -> bool:
    if len(line) > _LONGEST_NOTE:
        return False
    if comment := _COMMENT.fullmatch(line):
        return bool(_DOTS.match(comment[1].lstrip("([")) or _LEFT_OUT.match(comment[1]))
    return bool(_DOTS.match(line) and _LEFT_OUT.match(line)) or line in ("…", "[...]", "(...)")

"""Reads just enough PromQL to find an alerting rule's threshold, and the arguments of `!graph`."""

import operator
import re
from dataclasses import dataclass
from math import isfinite

from mxfleet.core.text import inline_code

MAX_QUERY = 4000  # Characters.
MAX_DAYS = 90

_COMPARISONS = {
    **{">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le},
    **{"==": operator.eq, "!=": operator.ne},
}
_TOKEN = re.compile(
    r""" "(?:\\.|[^"\\])*+" | '(?:\\.|[^'\\])*+' | `[^`]*+`  # A string.
    | \#[^\n]*+ | [<>=!]= | [\w:.]++ | \S""",
    re.VERBOSE | re.DOTALL,
)
# A leading zero would make it octal.
_NUMBER = re.compile(r"[-+]?(?!0\d)(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?", re.I | re.ASCII)
_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}
_AMOUNT = r"(\d++(?:\.\d++)?) ?(min|[smhdwy])"
_DURATION = re.compile(rf"(?:{_AMOUNT})++(?!\S)", re.I | re.ASCII)


@dataclass(frozen=True)
class Threshold:
    """An expression that a rule compares with a number, which is on the right."""

    expression: str
    comparison: str
    value: float

    def crossed_by(self, value: float) -> bool:
        """Whether the rule's comparison holds for this value."""
        return bool(_COMPARISONS[self.comparison](value, self.value))


def threshold_of(query: str) -> Threshold | None:
    """Split a query such as `disk > 0.9`, which returns no points below the threshold.

    Returns None unless the comparison is certainly the last operation. Only `and`, `or` and
    `unless` bind more loosely.
    """
    tokens = [each for each in _TOKEN.finditer(query) if not each[0].startswith("#")]
    top = _top_level(tokens)
    while [tokens[at][0] for at in top] == ["(", ")"]:
        tokens = tokens[1:-1]
        top = _top_level(tokens)
    found = [at for at in top if tokens[at][0] in _COMPARISONS]
    if len(found) != 1 or any(
        tokens[at][0].lower() in ("and", "or", "unless", "bool") for at in top
    ):
        return None
    left, sign, right = tokens[: found[0]], tokens[found[0]][0], tokens[found[0] + 1 :]
    if _number(right) is None:
        left, sign, right = right, sign.translate(str.maketrans("<>", "><")), left
    if not left or (value := _number(right)) is None:
        return None
    return Threshold(query[left[0].start() : left[-1].end()], sign, value)


def _top_level(tokens: list[re.Match[str]]) -> list[int]:
    """The positions of the tokens that no bracket encloses, or none if the brackets do not pair."""
    depth, top = 0, []
    for at, token in enumerate(tokens):
        depth -= token[0] in (")", "]", "}")
        if depth < 0:
            return []
        if not depth:
            top.append(at)
        depth += token[0] in ("(", "[", "{")
    return [] if depth else top


def _number(tokens: list[re.Match[str]]) -> float | None:
    text = "".join(token[0] for token in tokens)
    return float(text) if _NUMBER.fullmatch(text) and isfinite(float(text)) else None


def duration_and_query(typed: str) -> tuple[float | None, str]:
    """Split `[DURATION] [QUERY]`. Quotes or backticks may surround the query, or both parts."""
    text = _unwrapped(typed)
    if not (found := _DURATION.match(text)):
        return None, text
    amounts = re.findall(_AMOUNT, found[0].lower())
    return sum(float(n) * _UNITS[unit] for n, unit in amounts), _unwrapped(text[found.end() :])


def _unwrapped(text: str) -> str:
    text = re.sub(r"(?i)^promql *\n", "", inline_code.unwrap(text).strip())
    # No query that returns numbers starts with a string, so these quotes are not part of it.
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return (text[1:-1] if quoted else text).strip()

"""Reads Markdown's code spans and fences in a typed command.

To a person, backticks mark text as code. To a shell, they run it and then use its output.
"""

import re
import shlex
from collections.abc import Callable

LONGEST = 8000  # No command is this long, and the search for spans is not linear.
SPAN = re.compile(r"(?<![`\\])(`++)(.+?)(?<!`)\1(?!`)", re.DOTALL)

_TILDE_FENCE = re.compile(r"(~{3,}+)([^\n]*\n.*\n)\1", re.DOTALL)
# Any other first line could be a command, so it stays, and the line break gets it refused.
_LANGUAGE = re.compile(
    r"(?:(?:ba|z|da|k|t?c|fi)?sh|shell|console|te?xt|plain(?:text)?)[ \r]*\n(?=\s*\S)", re.I
)
_QUOTES_OR_SPAN = re.compile(rf"""(?<!\S){SPAN.pattern}(?!\S)|\\.|(?<!\w)'[^']*'|"[^"]*\"""", re.S)
_QUOTES = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_AS_PROGRAM = re.compile(
    r"(?:^|[;&|(])\s*+(?:(?:sudo|doas|env|exec|eval|command|nohup|nice|time|timeout|watch|xargs"
    r"|if|then|elif|else|while|until|do|[{!]|\d[\w.]*+|-[ug]\s++[^\s`]++|-\S++|\w++=[^\s`]*+"
    r")\s++)*+`"
)


def content(span: re.Match[str]) -> str:
    """Return the text inside a code span or fence, without its language."""
    language = _LANGUAGE.match(span[2]) if len(span[1]) > 2 else None
    return span[2][language.end() if language else 0 :].strip()


def unwrap(text: str) -> str:
    """The content of a text that is one span or fence. Any other text is returned as it is."""
    if len(text) > LONGEST:
        return text
    whole = text.strip()
    span = SPAN.match(whole) or _TILDE_FENCE.match(whole)
    return content(span) if span and span.end() == len(whole) else text


def unwrap_words(text: str, write: Callable[[str], str] = shlex.quote) -> str:
    """Replace each span that stands alone outside quotes with its content, quoted as one word."""
    return _QUOTES_OR_SPAN.sub(lambda each: write(content(each)) if each[1] else each[0], text)


def as_value(text: str) -> str:
    """The text without its code marks, for use as one value."""
    if len(text) > LONGEST:
        return text
    whole = unwrap(text)
    return unwrap_words(text, str) if whole == text else whole


def runs_output(line: str) -> bool:
    """Whether backticks stand where a program belongs, so that a shell would run their output."""
    return bool(_AS_PROGRAM.search(_QUOTES.sub("_", line)))

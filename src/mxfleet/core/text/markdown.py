"""Escapes and quotes untrusted text for Markdown."""

import re

_MARKUP = re.compile(r"[\\`*_\[\]<>#~|&]|^ {0,3}(?:[-+=]|:(?=-)|\d+[.)])", re.MULTILINE)
_ESCAPE_OR_CODE = re.compile(
    r"^ {0,3}(?P<fence>`{3,}(?=[^`\n]*$)|~{3,}).*?(?:\n {0,3}(?P=fence)[`~]* *$|\Z)"
    r"|\\(?P<escaped>[!-/:-@\[-`{-~])"
    r"|(?P<ticks>`++)(?:(?:[^`\n]|\n(?!\n)|(?!(?P=ticks)(?!`))`++)*+(?P=ticks))?",
    re.MULTILINE | re.DOTALL,
)


def escape(text: str) -> str:
    """Escape a text so that none of it is read as Markdown."""
    return _MARKUP.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", text)


def plain(markdown: str) -> str:
    """Undo `escape` outside code, for a reader who is shown the source."""
    return _ESCAPE_OR_CODE.sub(lambda found: found["escaped"] or found[0], markdown)


def _ticks(text: str, at_least: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(at_least, longest + 1)


def code(text: str) -> str:
    """Format a text as a code span. A span has one line, so line breaks become spaces."""
    line = " ".join(text.splitlines()) or " "
    ticks, space = _ticks(line, 1), " " if "`" in line else ""
    return f"{ticks}{space}{line}{space}{ticks}"


def block(text: str, language: str = "") -> str:
    """Format a text as a code block, with a fence that the text cannot close."""
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"

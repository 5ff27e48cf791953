"""Renders a Matrix message as styled terminal text, with its control characters escaped."""

import re
from html.parser import HTMLParser
from itertools import chain

from prompt_toolkit.utils import get_cwidth

from mxfleet.core.text.command_parser import visible
from mxfleet.matrix.fields import Json, text

Styled = list[tuple[str, str]]  # Pairs of a prompt_toolkit style and a text.

INDENT = "  "
_UNWRAPPED = 1_000_000  # A width that no line of a message reaches.
_HEADINGS = {f"h{level}": "bold" for level in range(1, 7)}
_STYLES = {"strong": "bold", "em": "italic", "code": "ansicyan", "del": "strike", **_HEADINGS}
_BLOCKS = {"p", "pre", "li", "ul", "ol", "blockquote", "details", "summary", "hr", *_HEADINGS}


def escape(words: str) -> str:
    """Escape control characters, keeping line breaks and expanding tabs."""
    return "\n".join(visible(line.expandtabs()) for line in re.split(r"\r?\n", words))


def unstyled(styled: Styled) -> str:
    """Return the text without its styles."""
    return "".join(words for _, words in styled)


def message(heading: str, content: Json) -> Styled:
    """Render a message under a heading. It is indented, so it cannot fake a heading or a hint."""
    if html := text(content, "formatted_body"):
        reader = _HtmlRenderer()
        reader.feed(html)
        reader.close()
        body = reader.styled
    elif text(content, "msgtype") == "m.file":
        body = [("italic", f"A file, which Element can open: {text(content, 'body')}")]
    else:
        body = [("", text(content, "body"))]
    while body and not body[-1][1].strip():
        body.pop()
    body[-1:] = [(style, words.rstrip("\n")) for style, words in body[-1:]]
    lines = [(style, escape(words).replace("\n", f"\n{INDENT}")) for style, words in body]
    return [("bold ansigreen", visible(heading)), ("", f"\n{INDENT}"), *lines, ("", "\n")]


def without_repeats(styled: Styled, earlier: Styled) -> Styled:
    """Leave out the lines of an edited message that its earlier version had, except the heading."""
    known = {unstyled(line) for line in rows(earlier, _UNWRAPPED)[1:]}
    lines = rows(styled, _UNWRAPPED)
    new = [line for line in lines if unstyled(line) not in known]
    return list(chain(*new)) if new[1:] else styled


def hint(words: str) -> Styled:
    """Render a hint from the demo itself."""
    return [("ansiyellow", f"{escape(words)}\n")]


def rows(styled: Styled, width: int) -> list[Styled]:
    """Wrap styled text between words.

    Continuation rows are indented, and each row ends in a newline.
    """
    done: list[Styled] = []
    row, used = Styled(), 0
    for style, words in styled:
        # No piece is longer than half a row, so it fits even with double-width characters.
        for piece in re.findall(rf"\n|[^ \n]{{1,{max(1, (width - 2) // 2)}}}| ", words):
            size = get_cwidth(piece)
            if piece == "\n" or used + size > width:
                done.append([*row, ("", "\n")])
                row, used = ([], 0) if piece == "\n" else ([("", INDENT)], len(INDENT))
                if piece.isspace():
                    continue
            row.append((style, piece))
            used += size
    return done


class _HtmlRenderer(HTMLParser):
    """Converts a message's HTML to styled text."""

    def __init__(self) -> None:
        super().__init__()
        self.styled: Styled = []
        self._open: list[str] = []
        self._numbers: list[int | None] = []  # Each open list's next number; None for bullets.
        self._link = ""
        self._at_line_start = True

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _BLOCKS:
            self._end_line()
        if tag == "br":
            self._write("\n")
        elif tag in ("ul", "ol"):
            start = dict(attrs).get("start") or ""
            first = int(start[:9]) if start.isdecimal() else 1
            self._numbers.append(first if tag == "ol" else None)
        elif tag == "li" and self._numbers:
            number = self._numbers[-1]
            self._numbers[-1] = None if number is None else number + 1
            marker = "- " if number is None else f"{number}. "
            self._write(INDENT * (len(self._numbers) - 1) + marker)
            self._at_line_start = True  # A paragraph in the item continues after its marker.
        elif tag == "a":
            self._link = dict(attrs).get("href") or ""
        elif tag == "pre" or tag in _STYLES:
            self._open.append(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag in self._open:
            self._open.remove(tag)
        if tag in ("ul", "ol") and self._numbers:
            self._numbers.pop()
        if tag == "a" and self._link and not (self.styled and self._link == self.styled[-1][1]):
            self._write(f" ({self._link})")
        if tag in _BLOCKS:
            self._end_line()

    def handle_data(self, data: str) -> None:
        if "pre" in self._open:
            self._write(data)
        elif data.strip() or not self._at_line_start:
            # A line break in text is a <br>, so one at the end only precedes a nested block.
            self._write(data.removesuffix("\n").replace("\n", " "))

    def _write(self, words: str) -> None:
        self.styled.append((" ".join(_STYLES.get(tag, "") for tag in self._open), words))
        self._at_line_start = words.endswith("\n")

    def _end_line(self) -> None:
        if not self._at_line_start:
            self._write("\n")

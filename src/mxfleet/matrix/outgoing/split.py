"""Splits a post into messages that each fit in an event. The result is deterministic."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from html import escape
from itertools import chain, pairwise

from mxfleet.core.text import markdown
from mxfleet.core.values.messages import Post
from mxfleet.matrix.api import encode
from mxfleet.matrix.fields import clean
from mxfleet.matrix.outgoing.render import parse, to_html, too_deep

# An event holds 65,536 bytes, and encryption adds a third. The rest is reserved for the envelope,
# the relation, an edit's short fallback and the server's signatures.
BUDGET = 42_000
MAX_SUMMARY = 300


@dataclass(frozen=True)
class Part:
    """One message of a post, as plain text and as HTML."""

    body: str
    html: str

    @cached_property
    def size(self) -> int:
        """The number of bytes that the part takes as JSON."""
        return len(encode(self.body)) + len(encode(self.html))


def split(post: Post, budget: int = BUDGET) -> list[Part]:
    """Split a post into at least one part, each of at most `budget` bytes."""
    pieces: Iterable[Part] = _pieces(post.text, budget)
    if post.fold:
        summary = clean(post.fold.summary)[:MAX_SUMMARY]

        def folded(part: Part) -> Part:
            html = f"<details><summary>{escape(summary)}</summary>{part.html}</details>"
            return Part(f"{summary}\n{part.body}", html)

        space = budget - folded(Part("", "")).size
        pieces = chain(pieces, map(folded, _pack(_pieces(post.fold.text, space), space)))
    return list(_pack(pieces, budget)) or [Part("", "")]


def _pack(pieces: Iterable[Part], budget: int) -> Iterator[Part]:
    # Each size includes JSON quotes, which leaves room for the line breaks between two bodies.
    group: list[Part] = []
    size = 0
    for piece in pieces:
        if group and size + piece.size > budget:
            yield _join(group)
            group, size = [], 0
        group.append(piece)
        size += piece.size
    if group:
        yield _join(group)


def _join(parts: list[Part]) -> Part:
    return Part("\n\n".join(part.body for part in parts), "".join(part.html for part in parts))


def _render(source: str) -> Part:
    return Part(markdown.plain(source), to_html(source))


def _whole(source: str, budget: int) -> Part | None:
    """Render the source as one part, or return None if it does not fit."""
    if len(source) > budget:
        return None
    part = _render(source)
    return part if part.size <= budget else None


def _pieces(text: str, budget: int) -> Iterator[Part]:
    """Yield the whole text if it fits, and otherwise one block at a time."""
    text = re.sub(r"\r\n?", "\n", clean(text))
    if not text.strip():
        return
    if whole := _whole(text, budget):
        yield whole
        return
    lines = text.split("\n")
    starts = [token.map[0] for token in parse(text) if token.level == 0 and token.map]
    for start, end in pairwise([0, *starts[1:], len(lines)]):
        block = "\n".join(lines[start:end]).rstrip("\n")
        whole = _whole(block, budget)
        yield from [whole] if whole else _block_pieces(block, budget)


def _block_pieces(block: str, budget: int) -> Iterator[Part]:
    """Split one block.

    Code is moved out of any list or quote, and each piece gets its own fence.
    """
    lines, done = block.split("\n"), 0
    tokens = parse(block)
    if too_deep(tokens):
        yield from _cut(block, budget, markdown.block)
        return
    for token in tokens:
        if token.type in ("fence", "code_block") and token.map:
            yield from _cut("\n".join(lines[done : token.map[0]]), budget, str)
            if len(token.info) > 40:  # Too long to be only a language name.
                yield from _cut(token.info, budget, markdown.escape)
            yield from _cut(token.content.removesuffix("\n"), budget, markdown.block)
            done = token.map[1]
    yield from _cut("\n".join(lines[done:]), budget, str)


def _cut(text: str, budget: int, wrap: Callable[[str], str]) -> Iterator[Part]:
    start, length = 0, budget // 2
    while start < len(text):
        end = _boundary(text, start, length)
        part = _render(wrap(text[start:end].removesuffix("\n")))
        fits = part.size <= budget or length == 1
        # Assume that rendering will expand the next piece by the same factor.
        length = max(1, min(int((end - start) * budget / part.size * 0.97), budget // 2))
        if fits:
            yield part
            start = end


def _boundary(text: str, start: int, length: int) -> int:
    end = start + length
    if end >= len(text):
        return len(text)
    for separator in ("\n", " "):
        if (found := text.rfind(separator, start + length // 2, end)) >= 0:
            return found + 1
    backslashes = length - len(text[start:end].rstrip("\\"))
    return end - 1 if backslashes % 2 and length > 1 else end  # Do not split an escape.

"""Cuts a post into messages that each fit an event. The same post always gives the same parts."""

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

# An event holds 65,536 bytes, and encryption makes four of every three. The rest is for the
# envelope, the relation, an edit's short fallback and the server's signatures.
BUDGET = 42_000
LONGEST_SUMMARY = 300


@dataclass(frozen=True)
class Part:
    body: str
    html: str

    @cached_property
    def size(self) -> int:
        return len(encode(self.body)) + len(encode(self.html))


def split(post: Post, budget: int = BUDGET) -> list[Part]:
    pieces: Iterable[Part] = _pieces(post.text, budget)
    if post.fold:
        summary = clean(post.fold.summary)[:LONGEST_SUMMARY]

        def folded(part: Part) -> Part:
            html = f"<details><summary>{escape(summary)}</summary>{part.html}</details>"
            return Part(f"{summary}\n{part.body}", html)

        room = budget - folded(Part("", "")).size
        pieces = chain(pieces, map(folded, _pack(_pieces(post.fold.text, room), room)))
    return list(_pack(pieces, budget)) or [Part("", "")]


def _pack(pieces: Iterable[Part], budget: int) -> Iterator[Part]:
    # The quotes that each size counts leave room for the line breaks that join two bodies.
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
    if len(source) > budget:
        return None
    part = _render(source)
    return part if part.size <= budget else None


def _pieces(text: str, budget: int) -> Iterator[Part]:
    """The text whole if it fits, else block by block."""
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
        if whole := _whole(block, budget):
            yield whole
        else:
            yield from _block_pieces(block, budget)


def _block_pieces(block: str, budget: int) -> Iterator[Part]:
    """Code is taken out of whatever holds it, and each piece of it gets a fence of its own."""
    lines, done = block.split("\n"), 0
    tokens = parse(block)
    if too_deep(tokens):
        yield from _cut(block, budget, markdown.block)
        return
    for token in tokens:
        if token.type in ("fence", "code_block") and token.map:
            yield from _cut("\n".join(lines[done : token.map[0]]), budget, str)
            if len(token.info) > 40:  # More than the name of a language.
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
        # What follows is likely to swell as much as this did.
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
    return end - 1 if backslashes % 2 and length > 1 else end  # Not inside an escape.

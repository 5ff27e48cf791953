import html
import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mxfleet.core.text import markdown

RENDER = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render
PIECES = st.sampled_from([*"\\`*_[]()<>#~|&!-+=.1a :", "```", "&amp;", "\n", "http://a.b"])
TEXT = st.lists(PIECES).map("".join)


@given(TEXT)
def test_escaped_text_renders_as_itself(text):
    text = "\n".join(filter(None, map(str.strip, text.splitlines())))
    rendered = re.sub("</?p>", "", RENDER(markdown.escape(text)))
    assert "<" not in rendered
    assert html.unescape(rendered).strip() == text


@given(TEXT)
def test_plain_undoes_escape(text):
    assert markdown.plain(markdown.escape(text)) == text


@given(TEXT)
def test_nothing_breaks_out_of_a_block(text):
    assert RENDER(markdown.block(text)) == f"<pre><code>{html.escape(text)}\n</code></pre>\n"
    assert markdown.plain(markdown.block(text)) == markdown.block(text)


@given(TEXT)
def test_nothing_breaks_out_of_a_span(text):
    span = markdown.code(text)
    assert re.fullmatch("<p>a <code>[^<]*</code></p>\n", RENDER(f"a {span}"))
    assert markdown.plain(f"a {span} \\*") == f"a {span} *"

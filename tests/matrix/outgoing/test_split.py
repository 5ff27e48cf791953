import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxfleet.core.text import markdown
from mxfleet.core.values.messages import Fold, Post
from mxfleet.matrix.outgoing.render import to_html
from mxfleet.matrix.outgoing.split import split


def code_in(parts):
    blocks = (re.findall(r"<code[^>]*>(.*?)</code>", part.html, re.DOTALL) for part in parts)
    return "\n".join(unescape(block) for found in blocks for block in found)


def squeezed(text):
    return "".join(text.split())


@pytest.mark.parametrize(
    ("source", "html"),
    [
        ("<img src=x>", "<p>&lt;img src=x&gt;</p>"),
        ("![cat](https://x.org/c.png)", '<p><a href="https://x.org/c.png">cat</a></p>'),
        ("[a](javascript:alert(1))", "<p>[a](javascript:alert(1))</p>"),
        ("[error]: disk", "<p>[error]: disk</p>"),
        ("a\nb", "<p>a<br>b</p>"),
        (
            "| a | b |\n|-|-|\n| 日本 | `<c>` |",
            "<pre><code>a     b\n----  ---\n日本  &lt;c&gt;</code></pre>",
        ),
    ],
)
def test_rendering(source, html):
    assert to_html(source) == html


@given(st.text("aé日1 .,:;!?'()/@%=+-_*#<&\"\\", max_size=12) | st.text(max_size=5))
def test_a_plain_line_is_rendered_as_the_parser_would(text):
    assert to_html(f"a{text}") == to_html(f"\na{text}")
    assert to_html(text) == to_html(f"\n{text}")


def test_deep_nesting_loses_no_text():
    assert "bottom" in to_html(">" * 100 + " bottom")


def test_the_body_shows_no_escapes():
    assert split(Post(markdown.escape("a_b *c*")))[0].body == "a_b *c*"


BITS = ["`", "```", "\n", "\n\n", " ", "<b>", "*", "я", "🔥", '"', "\\", "- ", "> ", "|", "x" * 90]
sources = st.lists(st.sampled_from([*BITS, "\0", "\ud800", "\r"]), max_size=200).map("".join)
outputs = st.lists(st.sampled_from(BITS), max_size=200).map("".join)


@given(sources, st.none() | sources)
def test_every_part_fits_and_no_letter_is_lost(text, folded):
    parts = split(Post(text, None if folded is None else Fold("more", folded)), 400)
    assert all(part.size <= 400 for part in parts)
    for letter in "xя🔥":
        assert sum(part.body.count(letter) for part in parts) == (text + (folded or "")).count(
            letter
        )
    assert all(part.html.count("<details>") == part.html.count("</details>") for part in parts)


@given(outputs)
def test_output_in_a_fence_stays_code_in_every_part(output):
    parts = split(Post(f"result\n{markdown.block(output)}\n**end**"), 400)
    assert squeezed(code_in(parts)) == squeezed(output)
    assert "<strong>end</strong>" in parts[-1].html


def test_a_fence_inside_a_list_stays_code():
    lines = [f"*line{number}*" for number in range(100)]
    source = "1. run\n\n   ```sh\n" + "".join(f"   {line}\n" for line in lines) + "   ```\n2. done"
    parts = split(Post(source), 400)
    assert code_in(parts).split() == lines
    assert "done" in parts[-1].html

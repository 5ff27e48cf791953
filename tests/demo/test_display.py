from html import escape

from hypothesis import given
from hypothesis import strategies as st
from prompt_toolkit.utils import get_cwidth

from mxfleet.core.text.command_parser import is_hidden
from mxfleet.demo.display import message, rows, unstyled, without_repeats
from mxfleet.matrix.outgoing.render import to_html

AWKWARD = ["\x1b[2J", "\x1b]0;x\x07", "\x9b", "\r", "\n", "\u202e", "&#27;", "```", "漢", " ", "\t"]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=30)).map("".join)


def shown(markdown):
    return unstyled(message("ops", {"formatted_body": to_html(markdown)}))


def test_markup_reads_as_text():
    source = "**exit 0**\n```\na  <b>\n\n c\n```\n3. [site](https://example.org)\n4. x\n   - y"
    assert shown(source).splitlines() == [
        "ops",
        "  exit 0",
        "  a  <b>",
        "  ",
        "   c",
        "  3. site (https://example.org)",
        "  4. x",
        "    - y",
    ]


def test_an_edit_shows_only_its_new_lines():
    before, after = (message("ops", {"body": f"{word}\n1. drain"}) for word in ("Open", "Approved"))
    assert unstyled(without_repeats(after, before)) == "ops\n  Approved\n"
    assert without_repeats(before, before) == before


@given(texts)
def test_no_message_can_control_the_terminal_or_fake_a_heading(text):
    htmls = (to_html(text), f"<pre>{escape(text)}</pre>", f"<a href='{escape(text)}'>x</a>")
    for content in ({"body": text}, *({"formatted_body": html} for html in htmls)):
        heading, *lines, end = unstyled(message("ops", content)).split("\n")
        assert (heading, end) == ("ops", "")
        assert all(line.startswith("  ") for line in lines)
        assert not any(map(is_hidden, "".join(lines)))


@given(texts, st.integers(10, 100))
def test_wrapping_fits_the_width_and_loses_nothing(text, width):
    styled = message("ops", {"body": text})
    wrapped = [unstyled(row) for row in rows(styled, width)]
    assert all(get_cwidth(row.rstrip("\n")) <= width for row in wrapped)
    assert "".join("".join(wrapped).split()) == "".join(unstyled(styled).split())

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxfleet.core.text import command_parser
from mxfleet.core.text.command_parser import TypedCommand


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("!ping", TypedCommand("ping", "")),
        ("  !Ping  a  b ", TypedCommand("ping", "a  b")),
        ("!note\u00a0web1\u00a0“1 hour”", TypedCommand("note", 'web1 "1 hour"')),
        ("!ssh web1 ls —all it’s", TypedCommand("ssh", "web1 ls --all it's")),
        ("!añadir x", TypedCommand("añadir", "x")),
        ("!!!", None),
        ("! ping", None),
        ("!abc:example.org is the room", None),
        ("say !ping", None),
    ],
)
def test_reading_a_command(text, command):
    assert command_parser.read_command(text) == command


@pytest.mark.parametrize(
    ("text", "split"),
    [
        ("a 'b c' \"d e\"", ["a", "b c", "d e"]),
        ("what's up", ["what's", "up"]),
        ("the dogs' bowl", ["the", "dogs'", "bowl"]),
        ("'a b' it's", ["a b", "it's"]),
        ('"it\'s fine"', ["it's fine"]),
        ("a #b", ["a", "#b"]),
        ('"open', None),
    ],
)
def test_splitting(text, split):
    assert command_parser.split(text) == split


@given(st.lists(st.text()))
def test_quoted_words_split_back(values):
    assert command_parser.split(shlex.join(values)) == values


@given(st.text(st.characters()))
def test_visible_text_hides_nothing(text):
    assert not any(map(command_parser.is_hidden, command_parser.visible(text)))

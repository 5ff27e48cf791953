"""The pure readers of text, and the shape of a prompt."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import model_wires
from kit.models import APIS, config_for

from mxfleet.core.values.llm import ModelItem, Request, ResultItem, UserItem
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import ToolCall
from mxfleet.llm.answer import finished
from mxfleet.llm.apis import api_of
from mxfleet.llm.prompt import prompt_of
from mxfleet.llm.text_calls import CallReader
from mxfleet.llm.visible import Visible

CALL = '{"name": "t", "arguments": {"a": 1}}'
ONE = [("t", {"a": 1})]


def visible(pieces):
    reader = Visible()
    return "".join(map(reader.feed, pieces)) + reader.rest()


def read(pieces):
    reader = CallReader(["t"])
    streamed = "".join(map(reader.feed, pieces))
    rest, drafts = reader.finish()
    calls = [finished(draft, set()) for draft in drafts]
    return streamed + rest, [(c.tool, None if c.unparsed else c.arguments) for c in calls]


def texts_of(*fragments):
    return st.lists(st.sampled_from(fragments), max_size=8).map("".join)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<think>a</think>\nb", "b"),
        (" <think></think>", ""),
        ("<think>never closed", ""),
        ("<thin", "<thin"),
        ("<thinker>", "<thinker>"),
        ("a <think>b</think>", "a <think>b</think>"),
        ("a\ud83d", "a\ufffd"),
    ],
)
def test_only_a_leading_think_block_is_dropped(text, shown):
    assert visible([text]) == shown


@given(texts_of("<think>", "</think>", "<", " ", "\n", "a", "\ud83d", "\ude00"))
def test_what_is_visible_does_not_depend_on_the_chunks(text):
    assert visible(text).encode() == visible([text]).encode()


@pytest.mark.parametrize(
    ("text", "prose", "calls"),
    [
        (f"See. <tool_call>\n{CALL}\n</tool_call>\n", "See. ", ONE),
        (f"<tool_call>{CALL}", "", ONE),
        (f"<tool_call>[{CALL}, {CALL}]</tool_call>", "", ONE * 2),
        (f"<tool_call>{CALL}</tool_call>and<tool_call>{CALL}</tool_call>", "and", ONE * 2),
        ('<tool_call>{"name": "t", "parameters": {"a": 1}}</tool_call>', "", ONE),
        ('<tool_call>{"name": "t", "arguments": {oops</tool_call>', "", [("t", None)]),
        ('<tool_call>{"a": 1}</tool_call>', "", [("", None)]),
        (CALL, "", ONE),
        (f"```json\n{CALL}\n```", "", ONE),
        ('{"name": "Ana"}', '{"name": "Ana"}', []),
        (f"Such as {CALL}", f"Such as {CALL}", []),
        ("a <tool", "a <tool", []),
    ],
)
def test_calls_are_read_from_text(text, prose, calls):
    assert read([text]) == read(text) == (prose, calls)


def test_prose_is_not_held_back():
    assert CallReader(["t"]).feed("It is 1 < 2 <tool_") == "It is 1 < 2 "


@given(texts_of("<tool_call>", "</tool_call>", "<tool", CALL, "```json\n", "```", "[", "{", " a"))
def test_calls_do_not_depend_on_the_chunks(text):
    assert read(text) == read([text])


@given(st.dictionaries(st.text(), st.text() | st.just("</tool_call><tool_call>"), max_size=3))
def test_any_arguments_survive_the_markup(arguments):
    call = json.dumps({"name": "t", "arguments": arguments})
    assert read(f"<tool_call>{call}</tool_call>") == ("", [("t", arguments)])


TEXTS = st.sampled_from(["", " \n", "text"])
CALLS = st.builds(ToolCall, st.sampled_from(["t", "", "é"]), id=st.sampled_from(["", "a", "a:0"]))
SAID = st.builds(UserItem, TEXTS) | st.builds(ModelItem, TEXTS)
STEPS = st.builds(ModelItem, TEXTS, st.lists(CALLS, max_size=3).map(tuple))
RESULTS = st.builds(ResultItem, CALLS, TEXTS)


@given(st.lists(SAID, max_size=5), st.lists(SAID | STEPS | RESULTS, max_size=8))
def test_any_conversation_becomes_one_that_each_api_accepts(earlier, current):
    prompt = prompt_of(Request("", (tuple(earlier),), tuple(current)))
    assert isinstance(prompt.items[0], UserItem) and not isinstance(prompt.items[-1], ModelItem)
    for one, other in pairwise(prompt.items):
        assert type(one) is not type(other) or isinstance(one, ResultItem)
    asked = sum(len(item.calls) for item in current if isinstance(item, ModelItem))
    for api in APIS:
        settings = ModelSettings(**config_for(api, "http://localhost", "any"))
        assert (
            len(model_wires.read(api, api_of(settings).body(settings, prompt), {}).results) == asked
        )

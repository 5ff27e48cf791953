from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxfleet.core.llm.context_window import fit, request_size, size, tokens, window_of
from mxfleet.core.values.llm import ModelItem, Request, ResultItem, UserItem
from mxfleet.core.values.messages import File
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import ToolCall, ToolSpec

CALL = ToolCall("read_file", {"path": "log"}, "c1")
TURNS = tuple((UserItem(f"question {n} " * 30), ModelItem(f"answer {n} " * 30)) for n in range(5))


@pytest.mark.parametrize(
    ("provider", "keys", "window"),
    [
        ("anthropic", {}, 200_000 - 8192),
        ("openai", {}, 128_000 - 8192),
        ("openai", {"base_url": "http://localhost:8000/v1"}, 32_768 - 8192),
        ("ollama", {}, 16_384 - 4096),
        ("ollama", {"context_window": 2000}, 1500),
        ("ollama", {"context_window": 2000, "max_output_tokens": 100}, 1900),
        ("ollama", {"context_window": 2000, "max_output_tokens": 9000}, 500),
    ],
)
def test_the_window_leaves_room_for_the_answer(provider, keys, window):
    assert window_of(ModelSettings(provider, "any", **keys)) == window


@pytest.mark.parametrize(
    ("text", "estimate"),
    [("", 0), ("a" * 30, 10), ("я" * 10, 10), ("語" * 10, 15), ("🛑" * 10, 20), ("\ud800", 2)],
)
def test_other_scripts_count_for_more(text, estimate):
    assert tokens(text) == estimate


def test_images_and_arguments_take_room():
    assert size([UserItem("", (File("a.png", "image/png", b"x"),))]) > 1000
    assert size([ModelItem("", (ToolCall("post", {"body": "x" * 3000}),))]) > 1000


def test_a_request_that_fits_exactly_is_left_alone_and_one_token_less_drops_the_oldest_turn():
    request = Request("system", TURNS, (UserItem("now"),))
    assert fit(request, request_size(request)) == request
    assert fit(request, request_size(request) - 1).history == TURNS[1:]


def test_tools_take_room_from_history():
    request = Request("system", TURNS, (UserItem("now"),))
    with_tool = replace(request, tools=(ToolSpec("tool", "does things", {"type": "object"}),))
    assert fit(with_tool, request_size(request)).history == TURNS[1:]


def test_history_has_no_holes():
    history = (TURNS[0], (UserItem("x" * 9000),), TURNS[1])
    assert fit(Request("", history, (UserItem("now"),)), 1000).history == (TURNS[1],)


def test_the_longest_text_keeps_its_head_and_tail_and_every_call_its_result():
    result = ResultItem(CALL, "HEAD" + "x" * 50_000 + "TAIL")
    current = (UserItem("why?"), ModelItem("Looking.", (CALL,)), result)
    fitted = fit(Request("system", TURNS, current), 1000)
    assert fitted.history == () and fitted.current[:2] == current[:2]
    short = fitted.current[2]
    assert short.call == CALL and "left out" in short.text
    assert short.text.startswith("HEAD") and short.text.endswith("TAIL")
    assert 990 <= request_size(fitted) <= 1000


def test_a_window_that_nothing_fits_still_leaves_the_question():
    assert fit(Request("s" * 9000, TURNS, (UserItem("why?"),)), 10).current == (UserItem("why?"),)


@given(
    st.lists(st.tuples(st.text(max_size=8), st.integers(0, 900)), min_size=1, max_size=5),
    st.integers(600, 5000),
)
def test_whatever_the_texts_the_request_fits(texts, window):
    current = tuple(UserItem(text * times) for text, times in texts)
    fitted = fit(Request("system", TURNS, current), window)
    assert request_size(fitted) <= window
    assert len(fitted.current) == len(current)

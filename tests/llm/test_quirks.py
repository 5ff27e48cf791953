"""What is peculiar to one API, or to the servers that imitate it."""

import subprocess
import sys

import pytest
from kit.asking import QUESTION, ask
from kit.model_wires import delta
from kit.models import Reply

from mxfleet.core.values.llm import Stop
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import ToolCall
from mxfleet.core.wording import models as say
from mxfleet.llm.apis import api_of
from mxfleet.llm.errors import ModelError
from mxfleet.llm.transport import SdkTransport

CALL = ("current_time", {"timezone": "UTC"})


@pytest.mark.parametrize(
    ("keys", "path"),
    [
        ({}, "/responses"),
        ({"base_url": "http://localhost/v1"}, "/chat/completions"),
        ({"api": "chat"}, "/chat/completions"),
        ({"base_url": "http://localhost/v1", "api": "responses"}, "/responses"),
    ],
)
def test_openai_speaks_responses_unless_it_has_a_url(keys, path):
    assert api_of(ModelSettings("openai", "any", **keys)).path == path


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
async def test_a_provider_without_a_key_does_not_borrow_one(provider, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "ambient")
    with pytest.raises(ModelError) as caught:
        await SdkTransport(ModelSettings(provider, "any")).open()
    assert caught.value.cause == say.NO_KEY


async def test_anthropic_is_asked_to_cache_and_cached_tokens_are_counted_and_cheaper(model, chain):
    def reply(**usage):
        stop = {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}}
        start = {"type": "message_start", "message": {"usage": usage}}
        return Reply(events=[start, {"type": "message_delta", **stop}])

    cached = reply(input_tokens=10, cache_read_input_tokens=900, cache_creation_input_tokens=90)
    llm = await model([cached, reply(input_tokens=1000)], "anthropic")
    asked = chain(llm.settings(model="claude-sonnet-4-5"))
    (warm,), (cold,) = (await ask(asked)).usage, (await ask(asked)).usage
    assert warm.input == cold.input == 1000 and 0 < warm.usd < cold.usd / 2
    body = llm.seen[0].body
    assert "cache_control" in body["system"][-1]
    assert "cache_control" in body["messages"][-1]["content"][-1]


async def test_responses_stores_nothing_and_replays_reasoning_before_its_call(model, chain):
    llm = await model(Reply(calls=[CALL], thought="sealed"), "responses")
    asked = chain(llm)
    await ask(asked, QUESTION, *(await ask(asked)).step("noon"))
    body = llm.seen[1].body
    reasoning, call, _ = body["input"][1:]
    assert body["store"] is False and call["type"] == "function_call"
    assert reasoning == {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [],
        "encrypted_content": "sealed",
    }


@pytest.mark.parametrize(
    ("api", "event", "cause"),
    [
        ("responses", {"type": "error", "message": "it broke"}, "it broke"),
        (
            "responses",
            {"type": "response.failed", "response": {"error": {"message": "oh"}}},
            "`oh`",
        ),
        ("chat", delta("error"), "reported an error"),
        ("chat", delta("content_filter"), "declined"),
        ("chat", delta(content=7), "could not be read"),
        ("chat", delta(content="x" * 2_000_001), "did not end"),
        ("anthropic", {"type": "message_delta", "delta": {"stop_reason": "refusal"}}, "declined"),
    ],
)
async def test_an_event_that_ends_the_answer_badly(model, chain, api, event, cause):
    assert cause in (await ask(chain(await model(Reply(events=[event]), api)))).end.why


def part(name=None, arguments=None, **rest):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **rest}])


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param(
            [part("t", '{"n": 1}', index=0), part("t", '{"n": 2}', index=0)], id="index 0"
        ),
        pytest.param([part("t", {"n": 1}), part("t", {"n": 2})], id="objects, with no index"),
        pytest.param([part("t", '{"n": 1}', id="x"), part("t", '{"n": 2}', id="x")], id="one ID"),
        pytest.param(
            [part("t", ""), part(None, '{"n": 1}'), part("t", ""), part("", '{"n": 2}')],
            id="pieces, with no index or ID",
        ),
        pytest.param(
            [part("t", '{"n"', id="a"), part("t", ": 1}", id="a"), part("t", '{"n": 2}', id="b")],
            id="the name with each piece",
        ),
        pytest.param(
            [part("t", '{"n": ', index=n) for n in (1, 2)]
            + [part(None, f"{n}}}", index=n) for n in (2, 1)],
            id="interleaved",
        ),
    ],
)
async def test_a_compatible_servers_calls_are_kept_separate(model, chain, parts):
    asked = chain(await model(Reply(events=[*parts, delta("stop")])))
    first = await ask(asked)
    assert (first.calls, first.end) == ([("t", {"n": 1}), ("t", {"n": 2})], Stop())
    second = await ask(asked, QUESTION, *first.step("ok"))
    assert len({call.id for call in first.every(ToolCall) + second.every(ToolCall)}) == 4


async def test_ollama_gets_its_window_whatever_the_other_options(model, chain):
    llm = await model("x" * 300_000, "ollama")
    options = {"think": False, "options": {"seed": 1}}
    settings = llm.settings(context_window=4096, max_output_tokens=50, options=options)
    assert len((await ask(chain(settings))).text) == 300_000
    assert llm.seen[0].body["options"] == {"num_ctx": 4096, "num_predict": 50, "seed": 1}
    assert llm.seen[0].body["think"] is False


def test_building_a_chain_loads_no_sdk():
    program = """
import sys
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.settings import ModelSettings
from mxfleet.llm import build_model
models = [ModelSettings(provider, "any", "key") for provider in ("anthropic", "openai")]
build_model(models, http=None, language="en", mask=Mask())
print({"anthropic", "openai", "genai_prices", "httpx2"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"

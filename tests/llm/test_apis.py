"""What holds for each of the four APIs alike."""

import asyncio
import base64
import json

import pytest
from kit.asking import QUESTION, ask
from kit.models import APIS, KEY, Reply

from mxfleet.core.values.llm import ModelItem, Reasoning, Request, ResultItem, Stop, Text, UserItem
from mxfleet.core.values.messages import File
from mxfleet.core.values.tool_calls import ToolCall, ToolSpec

pytestmark = pytest.mark.parametrize("api", APIS)

MADRID = ("current_time", {"timezone": "Europe/Madrid"})
LIMA = ("current_time", {"timezone": "America/Lima"})
WORDS = "one two three four five six seven eight"
PICTURE = UserItem("What is this?", (File("graph.png", "image/png", b"pixels"),))


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def test_text_comes_in_pieces_with_the_servers_count_of_tokens(model, chain, api):
    llm = await model(Reply("hello over there", usage=(120, 7)), api)
    heard = await ask(chain(llm), history=((UserItem("hi"), ModelItem("hey")),))
    assert [text.text for text in heard.every(Text)] == ["hello", " over", " there"]
    assert [(used.input, used.output) for used in heard.usage] == [(120, 7)]
    assert heard.end == Stop()
    (seen,) = llm.seen
    assert (seen.system, seen.tools, seen.may_call) == ("Be brief.", ["current_time"], True)
    assert seen.messages == [("user", "hi"), ("assistant", "hey"), ("user", QUESTION.text)]


async def test_calls_go_back_with_their_results(model, chain, api):
    llm = await model([Reply("Looking.", [MADRID, LIMA]), "done"], api)
    asked = chain(llm)
    first = await ask(asked)
    assert first.calls == [MADRID, LIMA]
    assert (await ask(asked, QUESTION, *first.step("noon"))).text == "done"
    assert llm.seen[1].calls == [MADRID, LIMA]
    assert llm.seen[1].results == [("current_time", "noon")] * 2


async def test_a_nested_schema_arrives_whole(model, chain, api):
    schema = {
        "type": "object",
        "properties": {"a": {"items": {"properties": {"b": {"enum": [1]}}}}},
    }
    llm = await model("ok", api)
    await ask(chain(llm), tools=(ToolSpec("deep", "Deep", schema),))
    assert json.dumps(schema) in json.dumps(llm.seen[0].body)


@pytest.mark.parametrize(
    "arguments", ['{"timezone": "Eur', "[1]", '{"a": NaN}', pytest.param("[" * 5000, id="deep")]
)
async def test_arguments_that_are_no_object_are_kept_unparsed(model, chain, api, arguments):
    llm = await model([Reply(calls=[("no such tool!", arguments)]), "sorry"], api)
    asked = chain(llm)
    first = await ask(asked)
    (call,) = first.every(ToolCall)
    assert (call.arguments, call.unparsed) == ({}, arguments)
    assert (await ask(asked, QUESTION, *first.step("Refused"))).text == "sorry"


async def test_a_cut_off_answer_yields_no_call(model, chain, api):
    heard = await ask(chain(await model(Reply("I will", [MADRID], cut_off=True), api)))
    assert (heard.text, heard.calls, heard.end) == ("I will", [], Stop(cut_off=True))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("end", "was interrupted"), ("drop", "was interrupted"), ("error", "overloaded mid-stream")],
)
async def test_a_stream_with_no_stop_reason_fails_and_is_billed(model, chain, api, fault, cause):
    heard = await ask(chain(await model(Reply(WORDS, fault=fault, after=5, delay=0.002), api)))
    assert cause in heard.end.why
    assert len(heard.usage) == (2 if fault == "error" else 1)  # An overload is tried again.
    assert all(usage.input > 0 and usage.output > 0 for usage in heard.usage)


async def test_a_whole_call_in_a_broken_stream_is_not_yielded(model, chain, api):
    after = {"anthropic": -2, "responses": -1, "chat": -3, "ollama": -1}[api]
    heard = await ask(chain(await model(Reply(calls=[MADRID], fault="end", after=after), api)))
    assert "was interrupted" in heard.end.why and not heard.every(ToolCall)


async def test_a_connection_lost_after_the_stop_reason_loses_nothing(model, chain, api):
    llm = await model(Reply(WORDS, fault="drop", after=99), api)
    heard = await ask(chain(llm))
    assert (heard.text, heard.end, len(llm.seen)) == (WORDS, Stop(), 1)


async def test_silence_meets_the_idle_deadline(model, chain, api):
    llm = await model(Reply(WORDS, fault="stall"), api)
    assert "`idle_timeout`" in (await ask(chain(llm.settings(idle_timeout=0.3)))).end.why
    await until(lambda: not llm.streaming)


async def test_a_trickle_meets_the_total_deadline(model, chain, api):
    llm = await model(Reply("word " * 5000, delay=0.02), api)
    assert "`timeout`" in (await ask(chain(llm.settings(timeout=0.2)))).end.why
    await until(lambda: not llm.streaming)


async def test_closing_the_stream_closes_the_connection(model, chain, api):
    llm = await model(Reply(WORDS, fault="stall"), api)
    stream = chain(llm).stream(Request("", (), (QUESTION,)))
    assert await anext(stream) == Text("one") and llm.streaming
    await stream.aclose()
    await until(lambda: not llm.streaming)


async def test_cancelling_closes_the_connection_and_asks_no_other_model(model, chain, api):
    llm, spare = await model(Reply(WORDS, fault="stall"), api), await model("spare")
    task = asyncio.create_task(ask(chain(llm, spare)))
    await until(lambda: llm.streaming)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await until(lambda: not llm.streaming)
    assert not spare.seen


@pytest.mark.parametrize(
    ("status", "message", "fix"),
    [
        (401, f"bad key {KEY}", "`api_key`"),
        (404, "no such model", "`model`"),
        (307, "moved", "`base_url`"),
        (400, "prompt is too long", "`context_window`"),
        (400, "m does not support tools", "`tool_calls: text`"),
        (429, "You exceeded your current quota", "out of credit"),
        (400, "unknown field", "unknown field"),
    ],
)
async def test_a_rejection_names_its_fix_and_costs_nothing(model, chain, api, status, message, fix):
    llm = await model(Reply(message, status=status, headers={"Location": "/elsewhere"}), api)
    heard = await ask(chain(llm.settings(api_key=KEY)))
    assert fix in heard.end.why and f"HTTP {status}" in heard.end.why
    assert KEY not in heard.end.why
    assert not heard.usage and len(llm.seen) == 1


async def test_a_server_that_is_down_costs_nothing(model, chain, api):
    llm = await model("never", api)
    await llm.stop()
    heard = await ask(chain(llm))
    assert "could not be reached" in heard.end.why and not heard.usage


@pytest.mark.parametrize("events", [[], ["<html>"], ["[1, 2]"]])
async def test_a_reply_in_another_protocol_points_at_the_url(model, chain, api, events):
    assert "`base_url`" in (await ask(chain(await model(Reply(events=events), api)))).end.why


async def test_usage_is_estimated_when_the_server_gives_none(model, chain, api):
    (usage,) = (await ask(chain(await model(Reply("x" * 300, usage=(0, 0)), api)))).usage
    assert usage.input > 20 and usage.output == 100


async def test_reasoning_goes_back_only_to_its_model_inside_its_turn(model, chain, api):
    llm = await model([Reply("Looking.", [MADRID], thought="a private plan"), "done"], api)
    asked = chain(llm)
    first = await ask(asked)
    (reasoning,) = first.every(Reasoning)
    assert first.text == "Looking." and json.loads(json.dumps(reasoning.block)) == reasoning.block
    turn = (QUESTION, *first.step("noon"))
    await ask(chain(llm), *turn)
    await ask(chain(llm.settings(model="another")), *turn)
    await ask(asked, history=(turn,))
    assert ["a private plan" in str(seen.body) for seen in llm.seen[1:]] == [True, False, False]


async def test_a_leading_think_block_is_not_shown(model, chain, api):
    llm = await model(Reply(["\n<th", "ink>hm</thi", "nk>\n\n", "Noon <think>"]), api)
    assert (await ask(chain(llm))).text == "Noon <think>"


async def test_surrogates_are_joined_or_replaced_both_ways(model, chain, api):
    llm = await model(Reply(["a\ud83d", "\ude00b\udc00"], [("tool", {"k": "\ud800"})]), api)
    heard = await ask(chain(llm), UserItem("odd \udc80"))
    assert (heard.text, heard.calls) == ("a😀b\ufffd", [("tool", {"k": "\ufffd"})])
    assert llm.seen[0].question == "odd \ufffd"


async def test_a_summing_up_allows_no_call_and_yields_none(model, chain, api):
    llm = await model(Reply("In sum.", [LIMA]), api)
    call = ToolCall(*MADRID, "c1")
    step = ModelItem("", (call,)), ResultItem(call, "noon")
    heard = await ask(chain(llm), QUESTION, *step, UserItem("Sum up."), may_call=False)
    assert (heard.text, heard.calls) == ("In sum.", [])
    assert not llm.seen[0].may_call
    assert llm.seen[0].tools == ([] if api == "ollama" else ["current_time"])


async def test_a_ragged_conversation_is_made_valid(model, chain, api):
    odd, lost = ToolCall("a.b", {}, "functions.a:0"), ToolCall("c", {}, "")
    history = ((ModelItem("alert!"),), (UserItem("a"), ModelItem(" ")), (UserItem("b"),))
    current = (UserItem(" "), ModelItem("\n", (odd, odd, lost)), ResultItem(odd, ""))
    llm = await model("fine", api)
    assert (await ask(chain(llm), *current, history=history, system=" ")).text == "fine"
    assert [role for role, _ in llm.seen[0].messages] == ["user", "assistant"] * 2 + ["user"]
    assert len(llm.seen[0].results) == 3


async def test_images_go_only_to_a_model_that_sees(model, chain, api):
    llm = await model("ok", api)
    await ask(chain(llm.settings(vision=True)), PICTURE)
    await ask(chain(llm.settings(vision=False)), PICTURE)
    await ask(chain(llm), UserItem("", (File("scan.tiff", "image/tiff", b"pixels"),)))
    sees, blind, odd_type = llm.seen
    assert sees.images == [base64.b64encode(b"pixels").decode()]
    assert not blind.images and "cannot see: graph.png" in blind.question
    assert not odd_type.images and "cannot see: scan.tiff" in odd_type.question


async def test_a_model_that_turns_an_image_away_is_asked_without_it(model, chain, api):
    llm = await model(lambda seen: Reply(status=400) if seen.images else seen.question, api)
    assert "cannot see: graph.png" in (await ask(chain(llm), PICTURE)).text


async def test_calls_are_parsed_from_text_only_when_asked(model, chain, api):
    markup = '<tool_call>{"name": "current_time", "arguments": {"timezone": "Europe/Madrid"}}'
    llm = await model(f"Looking. {markup}</tool_call>", api)
    native = await ask(chain(llm))
    assert not native.calls and markup in native.text
    asked = chain(llm.settings(tool_calls="text"))
    first = await ask(asked)
    assert (first.text, first.calls) == ("Looking. ", [MADRID])
    await ask(asked, QUESTION, *first.step("noon </tool_result>"))
    seen = llm.seen[-1]
    assert not seen.tools and not seen.results and "current_time" in seen.system
    assert markup in seen.messages[1][1]
    assert "noon" in seen.question and seen.question.count("</tool_result>") == 1


async def test_nothing_is_taken_from_the_environment(model, chain, api, monkeypatch):
    elsewhere, llm = await model("wrong", api), await model("right", api)
    for maker in ("ANTHROPIC", "OPENAI", "OLLAMA"):
        for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "PROFILE"):
            monkeypatch.setenv(f"{maker}_{name}", "ambient")
        monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", "Authorization: ambient\nX-Key: ambient")
        monkeypatch.setenv(f"{maker}_BASE_URL", elsewhere.config["base_url"])
    for key in ("", KEY):
        assert (await ask(chain(llm.settings(api_key=key)))).text == "right"
        assert "ambient" not in str(llm.seen[-1].headers)
    assert KEY in str(llm.seen[-1].headers)

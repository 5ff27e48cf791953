"""Replays, schemas and refusals, against servers with each provider's rules."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from kit import model_rules
from kit.asking import CLOCK, QUESTION, ask
from kit.model_wires import delta
from kit.models import APIS, Reply

from mxfleet.cli.options import open_fleet
from mxfleet.core.llm import prompts
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.llm import ModelItem, Reasoning, Request, ResultItem
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import ToolCall, ToolSpec
from mxfleet.llm.errors import rejection
from mxfleet.llm.schemas import adapt

CALL = ("current_time", {"timezone": "UTC"})
TEXT = {"type": "string"}
ODD = {
    "$defs": {"word": TEXT | {"pattern": r"\p{L}+", "minLength": 1}},
    "properties": {"filter[state]": {"$ref": "#/$defs/word"}, "tags": {"type": "array"}},
    "oneOf": [{"properties": {"id": TEXT}, "required": ["id"]}, {"required": ["tags"]}],
}


async def two_steps(asked, **second):
    return await ask(asked, QUESTION, *(await ask(asked)).step("noon"), **second)


async def test_interleaved_thinking_goes_back_in_order(model, chain):
    def reply(seen):
        signed = model_rules.signature(seen.body, seen.body["messages"])
        for n in "ab":
            blocks.append({"type": "thinking", "thinking": n, "signature": signed})
            blocks.append({"type": "tool_use", "id": n, "name": CALL[0], "input": CALL[1]})
        start = {"type": "content_block_start"}
        events = [start | {"index": n, "content_block": b} for n, b in enumerate(blocks)]
        return Reply(
            events=[*events, {"type": "message_delta", "delta": {"stop_reason": "tool_use"}}]
        )

    blocks = []
    llm = await model([reply, "done"], "anthropic")
    await two_steps(chain(llm))
    assert llm.seen[1].body["messages"][1]["content"] == blocks and not llm.refused


async def test_thinking_after_a_changed_prompt_is_left_out_for_that_turn_alone(model, chain):
    llm = await model(Reply(calls=[CALL], thought="plan"), "anthropic")
    asked = chain(llm)
    turn = (QUESTION, *(await ask(asked)).step("noon"))
    for _ in range(2):
        assert (await ask(asked, *turn, system="Changed.")).calls == [CALL]
    await two_steps(asked)
    assert len(llm.refused) == 1 and "plan" in str(llm.seen[-1].body)


@pytest.mark.parametrize("provider", ["gemini", "openrouter"])
async def test_a_signature_goes_back(model, chain, provider):
    llm = await model([Reply(calls=[CALL], thought="a plan"), "done"], provider=provider)
    assert (await two_steps(chain(llm))).text == "done"
    assert "sealed" in str(llm.seen[1].body) and not llm.refused


async def test_gemini_takes_over_another_models_calls(model, chain):
    first = await model([Reply(calls=[CALL]), Reply(status=503)])
    gemini = await model("done", provider="gemini")
    assert (await two_steps(chain(first, gemini))).text == "done"
    assert model_rules.PLACEHOLDER in str(gemini.seen[0].body)


async def test_a_messages_phase_goes_back(model, chain):
    llm = await model([Reply("Looking.", [CALL]), "done"], "responses")
    await two_steps(chain(llm))
    assert llm.seen[1].body["input"][1]["phase"] == "commentary"


async def test_a_single_stored_block_of_thought_still_goes_back(model, chain):
    llm = await model(Reply(calls=[CALL]))
    (own,), call = (await ask(chain(llm))).every(Reasoning), ToolCall(*CALL, "c1")
    step = ModelItem("", (call,), (Reasoning(own.model, {"reasoning_content": "plan"}),))
    await ask(chain(llm), QUESTION, step, ResultItem(call, "noon"))
    assert llm.seen[1].body["messages"][2]["reasoning_content"] == "plan"


async def test_a_message_with_a_secret_is_neither_kept_nor_replayed(model, chain):
    llm = await model(Reply("hunter22", [("t", {"a": "hunter22"})]))
    assert not (await ask(chain(llm, secrets=["hunter22"]))).every(Reasoning)
    request = Request("", (), (await ask(chain(llm))).step("noon"))
    assert "hunter22" not in str(prompts.masked(request, Mask(["hunter22"])).current[0])


@pytest.mark.parametrize("field", ["stream_options", "temperature", "reasoning_content"])
async def test_a_refused_field_is_sent_once(model, chain, field):
    def reply(seen):
        where = "messages.2." if field == "reasoning_content" else ""
        refusal = Reply(f"unknown field: {where}{field}", status=400)
        return refusal if field in str(seen.body) else Reply(calls=[CALL], thought="plan")

    llm = await model(reply)
    asked = chain(llm.settings(options={"temperature": 0}))
    assert [(await two_steps(asked)).calls for _ in range(2)] == [[CALL]] * 2
    assert len(llm.seen) == 5


async def test_azure_gets_its_token_limit_and_then_the_responses_api(model, chain):
    llm = await model("ok", provider="azure")
    asked = chain(llm.settings(api=None, max_output_tokens=50))
    assert [(await ask(asked, tools=t)).text for t in ((), (CLOCK,), (CLOCK,))] == ["ok"] * 3
    assert len(llm.refused) == 2 and llm.seen[0].body["max_completion_tokens"] == 50


@pytest.mark.parametrize(("api", "provider"), [(a, "openai") for a in APIS] + [("chat", "gemini")])
async def test_an_odd_schema_is_adapted_and_its_names_mapped_back(model, chain, api, provider):
    def reply(seen):
        tool = seen.body["tools"][0].get("function", seen.body["tools"][0])
        alias, *rest = (tool.get("parameters") or tool["input_schema"])["properties"]
        assert rest == ["tags", "id"] and "$ref" not in json.dumps(tool)
        return Reply(calls=[("odd", {alias: "open"})])

    llm = await model(reply, api, provider)
    heard = await ask(chain(llm), tools=(ToolSpec("odd", "Odd", ODD), CLOCK))
    assert heard.calls == [("odd", {"filter[state]": "open"})]


async def test_a_tool_that_is_still_refused_costs_no_other(model, chain):
    refusal = Reply("tools.0.custom.input_schema: invalid", status=400)
    llm = await model(lambda seen: refusal if "odd" in seen.tools else str(seen.tools), "anthropic")
    heard = await ask(chain(llm), tools=(ToolSpec("odd", "Odd", ODD), CLOCK))
    assert heard.text == "['current_time']"


KEYS = st.sampled_from(
    ["type", "properties", "items", "anyOf", "allOf", "$ref", "enum", "required", "pattern", "a[b]"]
)
LEAVES = st.sampled_from([None, True, 1, "#", "#/items", "array", "object", "("])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.dictionaries(KEYS, VALUES), st.booleans())
def test_any_json_becomes_a_valid_schema(schema, basic):
    adapted = adapt(ToolSpec("t", "", schema), basic=basic).spec.parameters
    Draft202012Validator.check_schema(adapted)
    model_rules.check("anthropic", "", {"tools": [{"name": "t", "input_schema": adapted}]})


@pytest.mark.parametrize("api", APIS)
async def test_an_overload_inside_a_stream_is_free_and_retried(model, chain, api):
    heard = await ask(chain(await model([Reply(fault="error", after=0), "ok"], api)))
    assert (heard.text, len(heard.usage)) == ("ok", 1)


@pytest.mark.parametrize(("period", "cause"), [("Minute", "limiting"), ("Day", "today")])
def test_geminis_quota_is_not_credit(period, cause):
    details = [{"violations": [{"quotaId": f"RequestsPer{period}"}]}, {"retryDelay": "7s"}]
    error = {"message": "current quota", "status": "RESOURCE_EXHAUSTED", "details": details}
    fault = rejection(429, [{"error": error}], {})
    assert cause in fault.cause.en and fault.retry_after == 7


async def test_thinking_tokens_that_only_the_total_holds_are_counted(model, chain):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 112}
    llm = await model(Reply(events=[delta("stop", content="ok") | {"usage": usage}]))
    assert (await ask(chain(llm))).usage[0].output == 102


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
async def test_a_model_is_reached_through_the_proxy(
    chain, forward_proxy, origin, own_ca, tmp_path, monkeypatch, provider
):
    (tmp_path / "agents").mkdir()
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    variables = f"HTTPS_PROXY=http://{forward_proxy.address}\nSSL_CERT_FILE={own_ca.file}\n"
    (tmp_path / ".env").write_text(variables)
    open_fleet(tmp_path)
    url = f"https://far.test:{origin.secure}"
    await ask(chain(ModelSettings(provider, "any", "key", url)))
    assert forward_proxy.seen[0].startswith("CONNECT far.test")
    assert [headers["Host"] for headers in origin.seen] == [f"far.test:{origin.secure}"]

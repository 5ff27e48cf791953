import pytest
from kit.asking import QUESTION, ask
from kit.models import APIS, Reply
from structlog.testing import capture_logs

from mxfleet.core.text.mask import Mask
from mxfleet.core.values.llm import ModelItem, Restart, Stop, UserItem
from mxfleet.core.values.settings import Price
from mxfleet.llm.chain import COOLDOWN, Chain
from mxfleet.llm.endpoint import Endpoint

AT_ONCE = {"Retry-After": "0"}
DOWN = Reply(status=503, headers=AT_ONCE)


async def test_the_fallback_replaces_a_dying_answer_and_both_are_billed(model, chain):
    dying = await model(Reply("one two three four five", fault="end"), "anthropic")
    heard = await ask(chain(dying, await model("whole")))
    assert len(heard.every(Restart)) == 1 and len(heard.usage) == 2
    assert (heard.text, heard.end) == ("whole", Stop())


async def test_a_rejection_goes_straight_to_the_fallback_for_that_request_only(model, chain):
    first = await model([DOWN, "first"])
    asked = chain(first, await model("second"))
    heard = await ask(asked)
    assert heard.text == "second" and not heard.every(Restart) and len(first.seen) == 1
    assert (await ask(asked)).text == "first"


@pytest.mark.parametrize("api", APIS)
async def test_the_fallback_takes_over_in_the_middle_of_a_tool_loop(model, chain, api):
    first = await model([Reply(calls=[("current_time", {})], thought="plan"), DOWN], "anthropic")
    spare = await model("it is noon", api)
    asked = chain(first, spare)
    assert (await ask(asked, QUESTION, *(await ask(asked)).step("noon"))).text == "it is noon"
    assert spare.seen[0].results == [("current_time", "noon")]
    assert "plan" not in str(spare.seen[0].body)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("status", [429, 529])
async def test_a_sole_model_rides_out_one_passing_error(model, chain, api, status):
    busy = Reply(status=status, headers=AT_ONCE)
    llm = await model([busy, "recovered", busy], api)
    asked = chain(llm)
    assert (await ask(asked)).text == "recovered"
    assert f"HTTP {status}" in (await ask(asked)).end.why
    assert len(llm.seen) == 4


async def test_a_long_retry_after_is_not_waited_for(model, chain):
    llm = await model(Reply(status=429, headers={"Retry-After": "3600"}))
    assert "limiting requests" in (await ask(chain(llm))).end.why
    assert len(llm.seen) == 1


async def test_each_model_gets_as_much_history_as_fits_it(model, chain):
    large, small = await model(DOWN), await model("ok", "ollama")
    history = tuple((UserItem("q" * 900), ModelItem("a" * 900)) for _ in range(10))
    await ask(chain(large, small.settings(context_window=2000)), history=history)
    assert (len(large.seen[0].messages), len(small.seen[0].messages)) == (21, 5)


async def test_a_provider_that_keeps_failing_rests_and_is_then_tried_again(model, http):
    flaky, spare, now = await model(DOWN, "ollama"), await model("spare", "ollama"), 0
    endpoints = [Endpoint(llm.settings(), http) for llm in (flaky, spare)]
    asked = Chain(endpoints, "en", Mask(), clock=lambda: now)
    for _ in range(5):
        assert (await ask(asked)).text == "spare"
    assert len(flaky.seen) == 3
    flaky.script, now = "back", COOLDOWN + 1
    assert (await ask(asked)).text == "back"


async def test_a_resting_provider_is_asked_when_no_other_answers(model, chain):
    flaky, spare = await model([DOWN] * 3 + ["back"]), await model(["spare"] * 3 + [DOWN])
    asked = chain(flaky, spare)
    assert [(await ask(asked)).text for _ in range(4)] == ["spare"] * 3 + ["back"]


@pytest.mark.parametrize(
    "replies", [[Reply(status=400)] * 4, [""] * 4, [DOWN, DOWN, "fine", DOWN, DOWN]]
)
async def test_only_a_providers_own_failures_in_a_row_count(model, chain, replies):
    first = await model(replies)
    asked = chain(first, await model("spare"))
    for _ in range(6):
        await ask(asked)
    assert len(first.seen) == 6


@pytest.mark.parametrize("empty", ["", " \n", "<think>on and on", Reply(thought="hm")])
async def test_an_empty_answer_lets_the_next_model_try(model, chain, empty):
    silent = await model(empty)
    heard = await ask(chain(silent, await model("spoken")))
    assert (heard.text, len(heard.usage)) == ("spoken", 2)
    assert not heard.every(Restart)
    alone = await ask(chain(silent))
    assert (alone.text, alone.end) == ("", Stop())


async def test_the_failure_names_each_cause_briefly_and_keeps_secrets(model, chain):
    secret = "hunter2-" + "s" * 200
    one = await model(Reply(f"\x1b[2J`\n# {secret} " + "blah " * 500, status=401))
    two = await model(Reply(status=404), "ollama")
    asked = chain(
        one.settings(model="uno"), two.settings(model="dos"), language="es", secrets=[secret]
    )
    with capture_logs() as logs:
        why = (await ask(asked)).end.why
    heading, _, first, second = why.splitlines()
    assert heading == "Ningún modelo pudo responder." and len(why) < 500
    assert "`uno`" in first and "`api_key`" in first
    assert "`dos`" in second and "`ollama pull`" in second
    assert len(logs) == 2 and "hunter2" not in why + str(logs) and "\x1b" not in why


@pytest.mark.parametrize(
    ("api", "keys", "usd"),
    [
        ("chat", {"model": "gpt-4o", "price": Price(1, 3)}, 0.004),
        ("chat", {"model": "gpt-4o"}, 0.0125),
        ("chat", {"price": Price(0, 0)}, 0),
        ("chat", {}, None),
        ("ollama", {}, 0),
    ],
)
async def test_the_price_is_the_configs_or_the_listed_one_or_unknown(model, chain, api, keys, usd):
    llm = await model(Reply("ok", usage=(1000, 1000)), api)
    assert (await ask(chain(llm.settings(**keys)))).usage[0].usd == pytest.approx(usd)


async def test_under_a_budget_in_dollars_a_model_with_no_price_is_not_asked(model, chain):
    unpriced, free = await model("costly"), await model(["free", DOWN], "ollama")
    assert (await ask(chain(unpriced, free), needs_price=True)).text == "free"
    assert not (await ask(chain(unpriced, free), needs_price=True)).end.unpriced
    failure = (await ask(chain(unpriced), needs_price=True)).end
    assert failure.unpriced and "`price`" in failure.why
    assert not unpriced.seen

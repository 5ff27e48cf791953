import asyncio
import json
import time
from dataclasses import replace

import aiohttp
import pytest
from kit.models import Reply, config_for
from kit.ollama import MODEL
from kit.trees import SHOP

from mxfleet.core.render.discovery import STAGES, Fault, Stage, State, describe
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent, Allowance, LlmPolicy
from mxfleet.core.values.settings import ModelSettings, Price
from mxfleet.core.values.workspace import STAGES as CONFIGURABLE_STAGES
from mxfleet.core.values.workspace import DiscoveryLimits, Workspace
from mxfleet.llm import build_model
from mxfleet.store import discoveries, spending
from mxfleet.store.database import open_database
from mxfleet.workspace.discovery import runs
from mxfleet.workspace.discovery.cache import forget_files

TASK = "the invoice total is wrong"
BY_WORDS = ("shop/invoice.py", "shop/money.py")
BROKEN, STALLED = Reply(status=400), Reply("a b c d e", fault="stall")
MASK = Mask(["swordfish"])


@pytest.fixture
async def database(tmp_path):
    async with open_database(tmp_path / "data", None) as opened:
        yield opened


@pytest.fixture
async def find(tree, database, monkeypatch):
    monkeypatch.setattr(runs, "MIN_PAUSE", 0.01)
    tree.write(SHOP)

    async def run(settings=None, task=TASK, limits=None, budget=None, language="en", **options):
        models = (settings,) if settings else ()
        agent = Agent(
            "coder",
            language=language,
            llm=LlmPolicy(models, budget=budget or Allowance()) if models else None,
            workspace=Workspace({}, discovery=DiscoveryLimits(**limits or {})),
        )
        model = build_model(models, http=http, language=language, mask=MASK)
        try:
            return await runs.discover(
                tree.repo(), task, agent=agent, database=database, model=model, mask=MASK, **options
            )
        finally:
            await model.aclose()

    async with aiohttp.ClientSession() as http:
        yield run


async def asked(llm, times):
    while len(llm.seen) < times:
        await asyncio.sleep(0.01)


def test_the_config_knows_every_stage():
    assert CONFIGURABLE_STAGES == STAGES


async def test_with_no_model_every_stage_is_published_timed_and_stored(find, database):
    seen = []
    run = await find(progress=seen.append)
    assert (run.state, run.files, tuple(run.seconds)) == (State.COMPLETED, BY_WORDS, STAGES)
    assert [each.percent for each in seen] == [0, 10, 35, 85, 95, 100]
    assert describe(seen[1], "en") == "Stage 2 of 5, filtering: 10%."
    assert "1. `shop/invoice.py`\n2. `shop/money.py`" in describe(run, "es")
    outputs = await discoveries.outputs(database, run.id)
    assert outputs[Stage.LIST].notes == {"roots": (".", "shop")}
    assert outputs[Stage.RELATE].notes == {"related": ("shop/money.py",)}
    assert await discoveries.get(database, run.id) == run


async def test_a_model_finds_what_the_words_miss_and_is_paid_for(find, model, database, tree):
    tree.write({"shop/levy.py": "VAT_RATE = 21  # swordfish\n", ".env": "hunter22"})
    llm = await model(["vat_?rate\n(((", "Shop/Levy.py\nshop/ghost.py\n.env\n../x/y.py"], "ollama")
    seen = []

    def progress(run):
        seen.append((run.estimate, len(llm.seen)))

    settings = llm.settings(price=Price(3, 15))
    run = await find(settings, "the tax is wrong, swordfish", progress=progress, person="@a:b")
    assert run.files == ("shop/levy.py",) and (run.estimate, 0) in seen
    assert 0.3 < run.usage.usd / run.estimate.usd < 2
    assert "Estimated cost" in describe(run, "en") and "Real cost" in describe(run, "en")
    spent = await spending.today(database, "coder", time.time(), "@a:b")
    assert (spent.tokens, spent.usd) == (run.usage.tokens, pytest.approx(run.usage.usd))
    outputs = await discoveries.outputs(database, run.id)
    assert outputs[Stage.FILTER].notes == {"patterns": ("vat_?rate",), "discarded": ("(((",)}
    assert outputs[Stage.VERIFY].notes["corrected"] == ("Shop/Levy.py -> shop/levy.py",)
    assert "shop/ghost.py" in outputs[Stage.VERIFY].notes["dropped"]
    sent = json.dumps([each.body for each in llm.seen])
    assert "VAT_RATE" in sent and "swordfish" not in sent + run.task and "hunter22" not in sent


@pytest.mark.parametrize("answer", ["I am a teapot.", "", "NONE", "no/such.py", "la la\n" * 600])
async def test_nonsense_leaves_the_ranking_by_words(find, model, answer):
    run = await find((await model(answer, "ollama")).settings())
    assert (run.state, run.files) == (State.COMPLETED, BY_WORDS) and run.usage.tokens


async def test_a_real_weak_model_does_not_lose_the_right_file(find, ollama):
    settings = ModelSettings(
        **config_for("ollama", ollama, MODEL),
        context_window=2048,
        max_output_tokens=40,
        idle_timeout=200,
        options={"options": {"num_thread": 1}},  # Its threads spin when they must share a core.
    )
    run = await find(settings)
    assert run.state is State.COMPLETED and run.usage.output and BY_WORDS[0] in run.files[:2]


async def test_a_stage_is_retried_three_times_and_the_run_resumes_from_it(find, model):
    llm = await model(["invoice", *[BROKEN] * 4, "shop/invoice.py"], "ollama")
    failed = await find(llm.settings())
    assert (failed.state, failed.fault, failed.stage) == (State.FAILED, Fault.STAGE, Stage.JUDGE)
    assert len(llm.seen) == 5 and "judge stage failed" in describe(failed, "en")
    assert failed.files == ("shop/invoice.py",)
    run = await find(llm.settings(), "", resume=failed.id)
    assert (run.id, run.files, run.fault, len(llm.seen)) == (failed.id, BY_WORDS, None, 6)
    assert run.seconds[Stage.FILTER] == failed.seconds[Stage.FILTER]


async def test_a_batch_that_was_judged_is_not_paid_for_again(find, model, tree):
    tree.write({f"more/{n}.py": "total = 1" for n in range(150)})
    llm = await model(["zebra", "more/1.py", BROKEN, "NONE"], "ollama")
    run = await find(llm.settings())
    first, second, again = (each.question for each in llm.seen[1:])
    assert first.count("### ") == 100 and first != second == again
    assert set(run.files[:2]) == {"shop/invoice.py", "more/1.py"}


async def test_a_billing_error_for_no_credit_no_budget_and_no_price(find, model):
    llm = await model([Reply(status=402), "invoice"], "ollama")
    unpaid = await find(llm.settings())
    spent = await find(llm.settings(), budget=Allowance(tokens=1))
    unpriced = await find((await model("x")).settings(), budget=Allowance(usd=1))
    assert [run.fault for run in (unpaid, spent, unpriced)] == [Fault.BILLING] * 3
    assert (spent.stage, len(llm.seen)) == (Stage.JUDGE, 2)


async def test_bad_input_is_an_input_error(find, tree):
    refused = [await find(task=" "), await find(task="x" * 20_001), await find(resume="no\0pe")]
    tree.root.rename(tree.root.with_name("moved"))
    for run in (*refused, await find()):
        assert (run.state, run.fault) == (State.FAILED, Fault.INPUT)
        assert describe(run, "en").startswith("The problem is in the input. The")


async def test_a_system_error_if_no_process_starts(find, monkeypatch):
    monkeypatch.setattr("sys.executable", "/no/such/python")
    run = await find()
    assert (run.fault, run.stage) == (Fault.SYSTEM, Stage.LIST)


@pytest.mark.parametrize(
    ("limits", "said"),
    [({"timeout": 0.001}, "The run took"), ({"stage_timeouts": {"judge": 0.3}}, "judge stage")],
)
async def test_a_run_and_a_stage_have_time_limits(find, model, limits, said):
    run = await find((await model(["invoice", STALLED], "ollama")).settings(), limits=limits)
    assert run.state is State.FAILED and said in describe(run, "en")


async def test_a_paused_run_is_charged_and_resumes_when_it_is_asked_again(find, model, database):
    llm, seen = await model(["invoice", STALLED, "NONE"], "ollama"), []
    search = asyncio.create_task(find(llm.settings(), conversation="room", progress=seen.append))
    await asked(llm, 2)
    before = seen[-1].usage.tokens
    search.cancel()
    await asyncio.wait([search])
    paused = await discoveries.get(database, seen[0].id)
    assert (paused.state, paused.stage) == (State.PAUSED, Stage.JUDGE)
    assert paused.usage.tokens > before
    run = await find(llm.settings(), conversation="room")
    assert (run.id, run.files, len(llm.seen)) == (paused.id, BY_WORDS, 3)


async def test_a_cancelled_run_is_over(find, model):
    llm, cancelled = await model(STALLED, "ollama"), asyncio.Event()
    search = asyncio.create_task(find(llm.settings(), cancelled=cancelled))
    await asked(llm, 1)
    cancelled.set()
    run = await search
    assert run.state is State.CANCELLED and (await find(resume=run.id)).fault is Fault.INPUT


async def test_a_run_that_is_resumed_elsewhere_is_not_overwritten(find, model, database):
    go_on, seen = asyncio.Event(), []

    async def late(_):
        await go_on.wait()
        return "avatar"

    llm = await model(late, "ollama")
    first = asyncio.create_task(find(llm.settings(), progress=seen.append))
    await asked(llm, 1)
    second = await find(resume=seen[0].id)
    go_on.set()
    assert "resumed elsewhere" in (await first).why
    assert await discoveries.get(database, second.id) == second


async def test_a_conversation_reuses_its_result_until_a_file_changes(find, tree, database):
    first = await find(conversation="room")
    assert await find(task=TASK.upper(), conversation="room") == replace(first, reused=True)
    assert await discoveries.latest(database, "coder", "room", tree.root) == first
    assert await discoveries.latest(database, "coder", "other room", tree.root) is None
    tree.write({"shop/total.py": "invoice_total = 1"})
    assert (await find(conversation="room")).reused  # The list of files is cached.
    forget_files(tree.repo())
    assert "shop/total.py" in (await find(conversation="room")).files
    await discoveries.forget(database, "coder", "room")
    assert await discoveries.latest(database, "coder", "room", tree.root) is None


async def test_the_cache_expires_and_old_runs_are_erased(find, tree, database):
    old = await find()
    tree.write({"shop/total.py": "invoice_total = 1"})
    assert "shop/total.py" in (await find(limits={"keep": 1e-6, "cache": 1e-6})).files
    assert await discoveries.get(database, old.id) is None
    assert await discoveries.outputs(database, old.id) == {}

"""A cancel or a deletion that meets a backlog, a stop, a slow write or a turn under way."""

import asyncio

import pytest
from kit.person import eventually
from kit.turns import ANA, BO, deletion, message

from mxfleet.core.ports import CallContext
from mxfleet.core.values.actions import Consult, Reply, Reset
from mxfleet.core.values.journal import Cancelled, Ended, Started, Turn
from mxfleet.core.values.tool_calls import Outcome, Status, ToolCall
from mxfleet.runtime import delegation, live_message
from mxfleet.runtime.active_turn import ActiveTurn
from mxfleet.runtime.worker import SUSPECT_AFTER
from mxfleet.store import history
from mxfleet.store.inbox import Inbox


@pytest.fixture
def ops(local_agent, ssh):
    local_agent.configure(ssh=ssh(ANA, BO, trust="any"))
    return local_agent


def tidying(asked):
    return [*(deletion(f"$old{n}") for n in range(40)), deletion(asked.id)]


async def test_a_deletion_in_a_backlog_acts_before_the_command_starts(ops, host):
    async with ops.running() as agent:
        task, *_ = await agent.take(asked := message("!note web1 typo"), *tidying(asked))
        await agent.idle()
    assert host.ran() == [] and not task.turn.every(Started)


async def test_a_deletion_in_a_backlog_acts_before_the_model_is_asked(local_agent, model):
    llm = await model("noted", api="ollama")
    local_agent.configure(llm={"primary": llm.config})
    async with local_agent.running() as agent:
        await agent.take(message("warm up"))
        await agent.idle()
        await agent.take(asked := message("my PIN is zebra"), *tidying(asked))
        await agent.idle()
    assert len(llm.seen) == 1


async def test_a_suspect_and_its_cancel_do_not_wait_for_each_other(ops, host):
    async with ops.running(begin=False) as agent:
        tasks = await agent.take(message("!note web1 x"), message("!cancel"))
        inbox = Inbox(agent.database, "ops", "matrix")
        await inbox.set_attempts([task.turn for task in tasks], SUSPECT_AFTER)
    async with ops.running() as agent:
        await agent.idle()
    assert host.ran() == []


async def test_a_cancel_while_the_progress_is_shown_starts_nothing(ops, host, monkeypatch):
    async def show(self, place, view):
        await ops.take(message("!cancel"))
        await task.cancelled.wait()

    monkeypatch.setattr(live_message.LiveMessage, "show", show)
    async with ops.running() as agent:
        (task,) = await agent.take(message("!note web1 x"))
        await agent.idle()
    assert host.ran() == [] and not task.turn.every(Started)


async def test_a_cancel_stored_just_before_the_start_calls_no_tool(ops, monkeypatch):
    record, called = ActiveTurn.record, []

    async def overtaken(self, *entries, **options):
        if any(isinstance(each, Started) for each in entries):
            await record(self, Cancelled(), closes=False)
        await record(self, *entries, **options)

    async def execute(tool, job, call, context):
        called.append(job)

    monkeypatch.setattr(ActiveTurn, "record", overtaken)
    async with ops.running() as agent:
        monkeypatch.setattr("mxfleet.runtime.tool_runner.execute", execute)
        (task,) = await agent.take(message("!note web1 x"))
        await agent.idle()
    assert not called and task.turn.find(Ended, "0").outcome.status is Status.CANCELLED


async def test_a_cancel_during_a_stop_holds_the_next_step_back(ops, host, monkeypatch):
    go = asyncio.Event()

    async def send(*arguments, **options):
        await go.wait()
        return "$sent"

    call = ToolCall("ssh", {"target": "web1", "name": "note", "words": "x"})
    monkeypatch.setattr(ops.chat, "send", send)
    async with ops.running() as agent:
        (task,) = await agent.worker.submit([Turn(message("!fix"), (Reply("on it"), call))], {})
        await eventually(lambda: task.begun)
        stopping = asyncio.create_task(agent.worker.drain(60))
        await agent.take(message("!cancel"))
        go.set()
        await stopping
    async with ops.running() as agent:
        await agent.idle()
    assert host.ran() == []


async def test_a_turn_under_way_loses_a_deleted_message_from_its_prompt(local_agent, model):
    llm = await model("noted", api="ollama")
    local_agent.configure(llm={"primary": llm.config})
    async with local_agent.running() as agent:
        await agent.take(slip := message("my PIN is zebra"))
        await agent.idle()
        send, go = agent.chat.send, asyncio.Event()

        async def slowly(*arguments, **options):
            await go.wait()
            return await send(*arguments, **options)

        agent.chat.send = slowly
        (task,) = await agent.take(message("and now?"))
        await eventually(lambda: task.prompts)
        for target, kept in (("$chatter", True), (slip.id, False)):
            await (await agent.take(deletion(target)))[0].released.wait()
            assert ("zebra" in str(task.prompts)) == kept
        go.set()
        await agent.idle()


async def test_a_deletion_reaches_the_agent_that_was_asked(ops, host):
    async with ops.running(begin=False) as agent:
        (task,) = await agent.take(message("!note web1 x"))
        asker = task.turn.after(Cancelled(how="delete"))
        context = CallContext(asker.trigger, "key", asyncio.Event(), turn=lambda: asker)
        await delegation._run_to_end(agent.worker, task, context)
    assert task.turn.cancelled == Cancelled(how="delete") and host.ran() == []


@pytest.mark.parametrize(
    ("action", "entries", "remembered"),
    [
        (Consult("restart it"), [Cancelled(how="drop")], 1),
        (Reset(), [Cancelled(how="drop")], 1),
        (Reset(), [Ended("0", Outcome(Status.OK)), Cancelled()], 0),
    ],
)
async def test_history_skips_what_was_dropped_and_keeps_a_reset_that_was_done(
    local_agent, action, entries, remembered
):
    async with local_agent.running() as agent:
        turns = [Turn(message(""), (each,)) for each in (Consult("a"), action, Consult("b"))]
        first, middle, last = await Inbox(agent.database, "ops", "matrix").add(turns, {}, 0)
        await ActiveTurn(middle, lambda: agent.worker.context).record(*entries, closes=True)
        _, past = await history.before(agent.database, "ops", last)
    assert [turn.id for turn in past] == [first.id][:remembered]

"""Pages and `!ack` with a slow homeserver, a damaged store, an upgraded room or a second agent."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from kit.incidents import alerting, fire, stored
from kit.person import eventually
from kit.turns import ANA, BO, message

from mxfleet.core.incidents import lifecycle
from mxfleet.core.values.incident import Event
from mxfleet.runtime.incidents import polling, pruning, timers
from mxfleet.runtime.incidents.changes import update
from mxfleet.runtime.incidents.watches import WATCH
from mxfleet.store import incidents
from mxfleet.store.kv import KVStore


@pytest.fixture
def agent(local_agent, monkeypatch):
    monkeypatch.setattr(timers, "POLL_EVERY", 0.01)
    monkeypatch.setattr(timers, "BACKLOG_WAIT", 0)
    monitoring = {"alertmanager": "http://127.0.0.1:9"}
    local_agent.configure(**alerting(monitoring, escalate=[{"after": "10m", "notify": [BO]}]))
    return local_agent


@asynccontextmanager
async def ten_minutes_later(agent, *locate):
    context = agent.worker.context
    agent.worker.context = replace(context, clock=lambda: context.clock() + 601)
    async with asyncio.TaskGroup() as owner:
        keeping = owner.create_task(timers.keep_timers(agent.worker, *locate))
        yield
        keeping.cancel()


def pages(agent):
    return {at: each for at, each in agent.chat.messages.items() if each.first.mentions}


async def paged(agent, count):
    await eventually(lambda: len(pages(agent)) == count, lambda: f"pages in {agent.chat.texts}")
    await agent.idle()


async def answer(agent, sent):
    (active,) = await agent.take(sent)
    await eventually(lambda: active.closed, lambda: f"an end to {agent.chat.texts}")
    await agent.idle()


@pytest.mark.parametrize("how", ["resolved", "acknowledged", "silenced", "changed"])
async def test_a_waiting_page_is_dropped_only_if_its_alert_is_answered(agent, how):
    async with agent.running():
        incident, _ = await fire(agent)
        context, send = agent.worker.context, agent.chat.send
        waiting, free = asyncio.Event(), asyncio.Event()

        async def slow(to, post, key, *, replaces=""):
            if post.mentions:
                waiting.set()
                await free.wait()
            return await send(to, post, key, replaces=replaces)

        def decide(old):
            event = Event(how, context.clock(), (ANA,), until=context.clock() + 9000)
            field = {"acknowledged": "ack", "silenced": "silence"}.get(how)
            if how == "resolved":
                return lifecycle.resolved(context.agent, old, "Resolved", event.at)
            return lifecycle.changed(
                context.agent, replace(old, **{field: event}) if field else old, event
            )

        agent.chat.send = slow
        async with ten_minutes_later(agent):
            await waiting.wait()
            await update(context, agent.worker.submit, incident, decide)
            await asyncio.sleep(1.5)
            free.set()
            await agent.idle()
        assert len(pages(agent)) == (how == "changed")


@pytest.mark.parametrize("body", ["{", "{}", "null"])
async def test_a_damaged_incident_still_pages_and_stops_nothing(agent, body):
    async with agent.running():
        damaged, thread = await fire(agent, "web1")
        await fire(agent, "web2")
        query = "UPDATE incidents SET body = ? WHERE id = ?"
        await agent.database.write(lambda db: db.execute(query, (body, damaged)))
        await pruning.close_lost(agent.worker)
        async with ten_minutes_later(agent):
            await paged(agent, 2)
        await answer(agent, message("!ack", thread=thread, age=-601))
        assert (await stored(agent, damaged)).state == "acknowledged"


async def test_a_timer_that_raises_holds_up_no_other(agent, monkeypatch):
    advance = lifecycle.advance

    def faulty(config, incident, **times):
        assert "web1" not in incident.title
        return advance(config, incident, **times)

    monkeypatch.setattr(lifecycle, "advance", faulty)
    monkeypatch.setattr(timers, "AT_ONCE", 1)
    async with agent.running():
        await fire(agent, "web1")
        await fire(agent, "web2")
        async with ten_minutes_later(agent):
            await paged(agent, 1)
        assert "web2" in agent.chat.texts[-1]


async def test_a_damaged_watch_does_not_end_the_agent(agent):
    async with agent.running():
        await KVStore(agent.database, agent.name).change({WATCH + "x": "{"})
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(polling.keep_polling(agent.worker), 0.3)


@pytest.mark.parametrize("relation", ["reply", "thread"])
async def test_a_page_follows_a_rooms_upgrade_and_can_be_answered_there(agent, relation):
    async def successor(room):
        return "!new"

    async with agent.running():
        ids = {host: (await fire(agent, host))[0] for host in ("web1", "web2")}
        async with ten_minutes_later(agent, successor):
            await paged(agent, 2)
        assert {each.room for each in pages(agent).values()} == {"!new"}
        page = next(at for at, each in pages(agent).items() if "web1" in each.first.text)
        sent = message("!ack", room="!new", thread=page if relation == "thread" else "", age=-601)
        await answer(agent, replace(sent, reply_to=page if relation == "reply" else ""))
        states = [(await stored(agent, each)).state for each in ids.values()]
        assert states == ["acknowledged", "firing"]


async def test_a_bare_ack_does_not_take_an_alert_of_each_agent(agent):
    async with agent.running():
        incident, _ = await fire(agent)
        theirs = replace(await stored(agent, incident), version=0)
        await agent.database.write(lambda db: incidents.save(db, "other", theirs))
        sent = replace(message("!ack"), direct=False, bots=("@other:test.local",))
        await answer(agent, sent)
        assert "2 alerts are open" in agent.chat.texts[-1]
        assert (await stored(agent, incident)).state == "firing"


async def test_a_delayed_ack_does_not_take_a_later_alert(agent):
    async with agent.running():
        incident, _ = await fire(agent)
        await answer(agent, message("!ack", age=45))
        assert "began after" in agent.chat.texts[-1]
        assert (await stored(agent, incident)).state == "firing"

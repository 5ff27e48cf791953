"""Pages, escalation and `!ack`, with a real worker and store."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from kit.incidents import alerting, fire, stored
from kit.person import eventually
from kit.turns import ANA, BO, message

from mxfleet.core.incidents import lifecycle
from mxfleet.runtime.incidents import timers
from mxfleet.runtime.incidents.changes import update
from mxfleet.store import audit

CY = "@cy:test.local"
LADDER = [{"after": "10m", "notify": [BO]}, {"after": "20m", "notify": [CY]}]


@pytest.fixture
def ops(local_agent, monkeypatch):
    """An agent with its timers. `pass_time` moves its clock, also while it is not running."""
    monkeypatch.setattr(timers, "POLL_EVERY", 0.01)
    monkeypatch.setattr(timers, "BACKLOG_WAIT", 0)
    local_agent.configure(**alerting(notify=[ANA], escalate=LADDER, ack_for="1h"))
    local_agent.ahead = 0

    @asynccontextmanager
    async def running():
        async with local_agent.running() as agent:
            context = agent.worker.context
            agent.worker.context = replace(context, clock=lambda: context.clock() + agent.ahead)
            keeping = asyncio.create_task(timers.keep_timers(agent.worker))
            try:
                yield agent
            finally:
                keeping.cancel()

    return running


def pages(agent):
    return [each.first.mentions for each in agent.chat.messages.values() if each.first.mentions]


async def pass_time(agent, seconds, incident_id):
    agent.ahead += seconds
    while (due := (await stored(agent, incident_id)).due_at) and due < agent.worker.context.clock():
        await asyncio.sleep(0.01)
    await agent.idle()


async def say(agent, text, user=ANA, reply_to="", **more):
    sent = replace(message(text, user, age=-agent.ahead, **more), reply_to=reply_to)
    (active,) = await agent.take(sent)
    await eventually(lambda: active.closed, lambda: f"an end to {agent.chat.texts}")
    await agent.idle()
    return agent.chat.texts[-1]


async def test_each_step_pages_once_and_one_that_fell_due_in_downtime_says_so(ops):
    async with ops() as agent:
        incident, _ = await fire(agent)
        await pass_time(agent, 601, incident)
    assert pages(agent) == [(ANA,), (BO,)] and "late" not in agent.chat.texts[-1]
    agent.ahead += 610
    async with ops():
        await pass_time(agent, 0, incident)
        await pass_time(agent, 9000, incident)
    assert pages(agent) == [(ANA,), (BO,), (CY,)] and "late" in agent.chat.texts[-1]


async def test_an_ack_shows_on_the_alert_stops_the_pages_and_wears_off(ops):
    async with ops() as agent:
        incident, thread = await fire(agent)
        assert "Acknowledged" in await say(agent, "!ack on it", thread=thread)
        assert ANA in agent.chat.texts[0] and "on it" in agent.chat.texts[0]
        await pass_time(agent, 3500, incident)
        assert pages(agent) == [(ANA,)]
        await pass_time(agent, 101, incident)
        assert pages(agent) == [(ANA,), (ANA,)] and "Acknowledged" not in agent.chat.texts[0]
        await pass_time(agent, 601, incident)
        assert pages(agent)[2:] == [(BO,)]
        (row,) = await audit.after(agent.database, 0, 10)
    assert (row.record.event, row.record.user, row.record.reason) == ("acknowledged", ANA, "on it")


async def test_only_a_responder_can_ack(ops):
    async with ops() as agent:
        incident, _ = await fire(agent)
        assert "monitoring.users" in await say(agent, "!ack", BO)
        assert (await stored(agent, incident)).state == "firing"
        assert [row.record.event for row in await audit.after(agent.database, 0, 9)] == ["refused"]


async def test_an_ack_means_its_thread_its_reply_or_the_only_open_alert(ops):
    async with ops() as agent:
        assert "No alert" in await say(agent, "!ack")
        first, _ = await fire(agent, "web1")
        await pass_time(agent, 601, first)
        page = list(agent.chat.messages)[-1]
        second, event = await fire(agent, "web2")
        assert "2 alerts are open" in await say(agent, "!ack")
        assert "web1" in await say(agent, "!ack", reply_to=page)
        assert "web2" in await say(agent, "!ack", reply_to=event)

        def end(incident):
            return lifecycle.resolved(agent.agent, incident, "Resolved", 0)

        await update(agent.worker.context, agent.worker.submit, second, end)
        assert "web1" in await say(agent, "!ack")
        assert "already ended" in await say(agent, "!ack", thread=event)
        assert "No alert" in await say(agent, "!ack", room="!other", thread=event)

"""Edits of an alert while the homeserver holds one of them up."""

import asyncio

from kit.incidents import alerting, fire, stored
from kit.turns import ANA

from mxfleet.core.incidents import lifecycle
from mxfleet.core.values.incident import Event
from mxfleet.runtime.incidents.changes import update
from mxfleet.store import alerts


async def test_waiting_edits_collapse_and_hold_up_no_page(local_agent):
    local_agent.configure(**alerting())
    async with local_agent.running() as agent:
        incident, event = await fire(agent)
        context, send, free = agent.worker.context, agent.chat.send, asyncio.Event()

        async def slow(to, post, key, *, replaces=""):
            if replaces or "web2" in post.text:
                await free.wait()
            return await send(to, post, key, replaces=replaces)

        def change(decide):
            return update(context, agent.worker.submit, incident, decide)

        agent.chat.send = slow
        for note in map(str, range(10)):
            ack = Event(
                "acknowledged", context.clock(), (ANA,), f"note{note}", context.clock() + 60
            )
            await change(lambda old, ack=ack: lifecycle.acknowledged(context.agent, old, ack))
        await change(lambda old: lifecycle.page(context.agent, old, "wake", [ANA], context.clock()))
        await agent.chat.shows("wake")
        second = asyncio.create_task(fire(agent, "web2"))
        while not await stored(agent, "webhook:in:web2"):
            assert not second.done()
        assert await alerts.waiting(agent.database, agent.name, "!room") == (
            1,
            ("DiskFull · web2",),
        )
        free.set()
        await asyncio.gather(second, agent.chat.shows("note9"))
        assert len(agent.chat.messages[event].versions) <= 3

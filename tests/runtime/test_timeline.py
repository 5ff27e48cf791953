"""`!timeline`, the alerts in `!status` and the upkeep of incidents, with a real worker."""

import asyncio
import json
import re
import time
from dataclasses import replace

import pytest
from kit.deploys import deploy, typed_back
from kit.incidents import alerting, fire, stored
from kit.person import eventually
from kit.turns import ANA, BO, message

from mxfleet.core.incidents import lifecycle
from mxfleet.runtime import housekeeping
from mxfleet.runtime.commands import timeline
from mxfleet.runtime.incidents import pruning, timers
from mxfleet.runtime.incidents.changes import update
from mxfleet.store import audit_index, restores
from mxfleet.store.kv import KVStore

DAY = 86400


@pytest.fixture
def ops(local_agent):
    """An agent whose chat keeps the text of each file in `files`."""
    local_agent.files = []

    async def send_file(to, file, key, **_):
        local_agent.files.append(file.data.decode())

    local_agent.chat.send_file = send_file
    local_agent.configure(**alerting(notify=[ANA]))
    return local_agent


def move_clock(agent, ahead):
    agent.worker.context = replace(agent.worker.context, clock=lambda: time.time() + ahead)


async def say(agent, text, user=ANA, **more):
    age = time.time() - agent.worker.context.clock()
    (active,) = await agent.take(message(text, user, age=age, **more))
    await eventually(lambda: active.closed, lambda: f"an end to {agent.chat.texts}")
    await agent.idle()
    return agent.chat.texts[-1]


async def resolve(agent, incident_id):
    context = agent.worker.context

    def end(incident):
        return lifecycle.resolved(context.agent, incident, "Resolved", context.clock())

    await update(context, agent.worker.submit, incident_id, end)
    await agent.idle()


async def test_it_tells_the_story_after_a_restart_and_only_from_this_room(ops, host, tmp_path):
    ssh = deploy(host, tmp_path, approval="second_person")
    ssh["commands"]["say"] = {"run": "echo {word}", "args": {"word": r"\w+"}, "users": [ANA]}
    ops.configure(**alerting(notify=[ANA]) | {"ssh": ssh})
    (tmp_path / "broken.web2").touch()
    async with ops.running() as agent:
        await say(agent, "!say web1 earlier")
        incident, thread = await fire(agent, hosts=("web1",))
        await say(agent, "!ack", BO, thread=thread)
        await say(agent, "!ack mine", thread=thread)
        await say(agent, "!say web1 elsewhere", room="!other")
        await say(agent, "!say web2 unrelated")
        await say(agent, "!say web2 threaded", thread=thread)
        await agent.take(message("!deploy web v2"))
        await say(agent, await typed_back(agent.chat, "approve"), BO)
        await resolve(agent, incident)
        await say(agent, "!say web1 later")
        await say(agent, "!say web1 afterword", thread=thread)
    async with ops.running() as agent:
        shown = await say(agent, "!timeline")
        assert "Refused" in await say(agent, "!timeline", BO)
        assert "No alert" in await say(agent, "!timeline", room="!other")
    (story,) = agent.files
    expected = [
        "Fired",
        f"Paged {ANA}",
        f"{BO}: `!ack` · Refused",
        f"Acknowledged by {ANA} for 2 h: `mine`",
        "`echo threaded` on web2 · Done",
        "v2` on web.* · Done 1, Rolled back 1, Not run 1",
        f"{BO} approved",
        "Resolved",
        "afterword",
    ]
    for text in (shown, story):
        rows = re.findall(r"(?m)^(?:- )?\d\d:\d\d:\d\d (.*)", text)
        assert all(re.search(*pair) for pair in zip(expected, rows, strict=True))
        assert re.search(r"(?s)Time to acknowledge: \d+ s.*Time to resolve: \d+ s", text)


async def test_a_rollout_is_running_until_its_last_step(ops, host, tmp_path):
    ops.configure(**alerting() | {"ssh": deploy(host, tmp_path, hosts=2)})
    (hold := tmp_path / "hold.web2").touch()
    async with ops.running() as agent:
        await fire(agent, hosts=("web1",))
        await agent.take(message("!deploy web v2", thread="$elsewhere"))
        try:
            await eventually(lambda: "web2" in str(host.ran()), "web2 to begin")
            await agent.take(message("!timeline"))
            await agent.chat.shows("Running 2")
        finally:
            hold.unlink()
        await agent.idle()
        assert "Done 2" in await say(agent, "!timeline")


async def test_it_says_when_the_log_was_too_long_to_read(ops, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_RECORDS", 1)
    monkeypatch.setattr(audit_index, "PAGE", 1)
    async with ops.running() as agent:
        await fire(agent)
        await say(agent, "!ack")
        assert "may be missing" not in await say(agent, "!timeline")
        await say(agent, "!ack")
        assert "may be missing" in await say(agent, "!timeline")


async def test_an_open_alert_keeps_its_thread_when_retention_erases_the_turns(ops):
    ops.configure(**alerting(), retention="1d")
    async with ops.running() as agent:
        incident, thread = await fire(agent)
        await fire(agent, "web2")
        await say(agent, "!ack", BO, thread=thread)
        move_clock(agent, 2 * DAY)
        await housekeeping.erase_now(agent.worker.context)
        assert f"{BO}: `!ack` · Refused" in await say(agent, "!timeline", thread=thread)
        move_clock(agent, 10 * DAY)
        await housekeeping.prune_now(agent.worker.context, [])
        await resolve(agent, incident)
        assert agent.chat.messages[thread].versions[-1] == "Resolved"
        assert "Time to resolve: 10 d" in await say(agent, "!timeline", thread=thread)


@pytest.mark.parametrize(("retention", "days"), [(None, 30), ("2d", 2), ("90d", 30)])
async def test_resolved_incidents_are_deleted_and_open_ones_stay(ops, retention, days):
    ops.configure(**alerting() | ({"retention": retention} if retention else {}))
    async with ops.running() as agent:
        (ended, _), (firing, _) = await fire(agent), await fire(agent, "web2")
        await resolve(agent, ended)
        for ahead, kept in ((days * DAY - 60, True), (days * DAY + 60, False)):
            move_clock(agent, ahead)
            await housekeeping.erase_now(agent.worker.context)
            assert bool(await stored(agent, ended)) is kept and await stored(agent, firing)


async def test_an_incident_that_nobody_will_resolve_is_closed(ops, monkeypatch):
    async with ops.running() as agent:
        (lost, thread), (heard, other) = await fire(agent), await fire(agent, "web2")
        note = json.dumps({"trigger": heard, "firing": True, "at": time.time() + 29 * DAY})
        notes = KVStore(agent.database, agent.name)
        await notes.change({"alert/x": note})
        await pruning.close_lost(agent.worker)
        assert (await stored(agent, lost)).state == "firing"
        move_clock(agent, 31 * DAY)
        await pruning.close_lost(agent.worker)
        await agent.chat.shows("not been reported for 30 days")
        assert "Closed without a resolution" in await say(agent, "!timeline", thread=thread)
        assert (await stored(agent, heard)).state == "firing"
    ops.configure()
    monkeypatch.setattr(pruning, "MOST_EDITS", 0)
    async with ops.running() as agent:
        await pruning.close_lost(agent.worker)
        await agent.idle()
        assert (await stored(agent, heard)).state == "resolved"
        assert len(agent.chat.messages[other].versions) == 1
        assert not await KVStore(agent.database, agent.name).get("alert/x")


async def test_after_a_restore_overdue_pages_are_one_notice_and_later_steps_still_page(ops):
    ladder = [{"after": "10m", "notify": [ANA]}, {"after": "2h", "notify": [BO]}]
    ops.configure(**alerting(escalate=ladder))

    async def advance(ahead):
        move_clock(agent, ahead)
        async with asyncio.timeout(20):
            while await timers._advance_due(agent.worker, 0):
                pass
        await agent.idle()
        return [each.first.mentions for each in agent.chat.messages.values() if each.first.mentions]

    async with ops.running() as agent:
        for number in range(3):
            await fire(agent, f"web{number}")
        await restores.mark(agent.database, time.time() + 3600)
        assert await advance(3700) == []
        assert sum("restored from a backup" in text for text in agent.chat.texts) == 1
        assert await advance(7300) == [(BO,)] * 3


async def test_status_lists_a_few_of_this_rooms_alerts_with_the_untaken_first(ops):
    async with ops.running() as agent:
        await fire(agent, "old")
        await fire(agent, "secret", room="!other")
        await say(agent, "!ack", thread=(await fire(agent, "new"))[1])
        pattern = f"(?s)Open alerts.*old\nfiring for.*new\nacknowledged by {ANA}, .* left$"
        assert re.search(pattern, shown := await say(agent, "!status")) and "secret" not in shown
        for number in range(6):
            await fire(agent, f"web{number}")
        shown = await say(agent, "!status")
        assert shown.count("DiskFull") == 5 and "3 more" in shown

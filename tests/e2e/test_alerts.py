"""Webhooks and schedules, through a real launcher."""

import asyncio
import json
import re
import socket
import sqlite3
from contextlib import closing

import aiohttp
import pytest
from kit.fleet import request, settle
from kit.homeserver import unique
from kit.models import Reply
from kit.person import eventually, in_thread
from kit.programs import free_port

from mxfleet.matrix.api import path

TOKEN = "the-token-of-the-hook"


class Hooks:
    def __init__(self, fleet):
        self.address = f"127.0.0.1:{free_port()}"
        fleet.write("fleet.yaml", {"http": {"listen": self.address}})

    def url(self, name):
        return f"http://{self.address}/hooks/{name}"

    async def post(self, name, body, token=TOKEN, **headers):
        """The status and the text of the answer. It waits for a launcher that is starting."""
        data = json.dumps(body) if isinstance(body, dict) else body
        headers = {key.replace("_", "-"): value for key, value in headers.items()}
        headers |= {"Authorization": f"Bearer {token}"} if token is not None else {}
        async with asyncio.timeout(40):
            while True:
                try:
                    async with aiohttp.request(
                        "POST", self.url(name), data=data, headers=headers
                    ) as answer:
                        return answer.status, await answer.text()
                except aiohttp.ClientConnectorError:
                    await asyncio.sleep(0.05)

    async def send(self, name, body, **headers):
        assert await self.post(name, body, **headers) == (202, "stored\n")


@pytest.fixture
def hooks(fleet):
    return Hooks(fleet)


def hook(room, kind="alertmanager", **more):
    return {"kind": kind, "token": TOKEN, "room": room} | more


def notification(name, status="firing"):
    alert = {"status": status, "labels": {"alertname": name}, "startsAt": "2030-01-31T03:00:00Z"}
    return {"alerts": [alert]}


def saying(room, word):
    return [answer for answer in room.answers() if word in answer.text]


async def test_the_model_knows_what_became_of_an_alert(fleet, hooks, model, ssh, ana):
    llm = await model("noted")
    ops = await fleet.agent(llm={"primary": llm.config}, ssh=ssh(ana, note={"approval": "confirm"}))
    room = await ana.create_room(ops)
    fleet.configure(webhooks={"alerts": hook(room.id)})
    fleet.start()
    await room.joined(ops)
    await hooks.send("ops/alerts", notification("DiskFull"))
    thread = in_thread((await room.expect("DiskFull")).id)
    await hooks.send("ops/alerts", notification("DiskFull", "resolved"))
    await room.expect("Resolved")
    await request(room, "!note web1 clean", thread)
    await room.ask("still firing?", "noted", thread)
    assert re.search("Firing.*Resolved.*Waiting for approval.*clean", str(llm.seen[-1].messages))


async def test_a_hook_follows_an_upgrade_where_the_agent_may(fleet, hooks, ana):
    ops = await fleet.agent()
    old = await ana.create_room(ops, preset="public_chat", room_version="11")
    fleet.configure(webhooks={"alerts": hook(old.id)})
    fleet.start()
    await old.joined(ops)
    await settle(old)
    made = await ana.request("POST", "rooms", old.id, "upgrade", body={"new_version": "12"})
    new = ana.view(made["replacement_room"])
    await new.joined(ops)
    await hooks.send("ops/alerts", notification("DiskFull"))
    await new.expect("DiskFull")
    fleet.configure(access={"users": [ana.id], "rooms": [old.id]})
    await fleet.restart()
    status, why = await hooks.post("ops/alerts", notification("LoadHigh"))
    assert status == 503 and f"{new.id} is not in access.rooms" in why


async def test_from_an_alert_to_an_approved_fix(
    fleet, hooks, alertmanager, model, host, ssh, ana, bo
):
    def diagnose(seen):
        if seen.results:
            return "Old logs fill the disk."
        look = {"target": "web1", "command": f"{host.record} look"}
        return Reply(calls=[("ssh_command", look), ("ssh_command", look | {"command": fix})])

    fix, llm = f"{host.record} clean", await model(diagnose)
    commands = {
        "look": {"run": f"{host.record} look", "read_only": True, "users": ["webhook:alerts"]},
        "clean": {"run": fix, "approval": "second_person"},
    }
    section = ssh(ana, bo, commands=commands)
    del section["commands"]["note"]
    ops = await fleet.agent(ssh=section, llm={"primary": llm.config}, tools={"ssh_command": {}})
    asker = await ana.create_room(ops, bo.id)
    await bo.user.join(asker.id)
    approver = bo.view(asker.id)
    do = [{"llm": "Find the cause on {labels.instance}."}]
    fleet.configure(webhooks={"alerts": hook(asker.id, do=do)})
    fleet.start()
    await asker.joined(ops, bo.id)
    await approver.joined(ops)
    sender = await alertmanager(hooks.url("ops/alerts"), TOKEN)

    labels = {"alertname": "DiskFull", "severity": "critical", "instance": "web1"}
    fired = await sender.fire(labels, summary="93% used")
    alert = await asker.expect("DiskFull.*critical.*web1\n93% used")
    await asker.expect("Old logs fill the disk")
    assert "93% used" in str(llm.seen[0].messages)
    assert "Find the cause on web1." in llm.seen[0].question
    assert "recorded look" in llm.seen[1].results[0][1]
    assert "Refused" in llm.seen[1].results[1][1]  # The fix is not the alert's to run.

    code = await request(asker, "!clean web1", in_thread(alert.id))
    assert host.ran() == [["look"]]
    await approver.ask(f"!approve {code}", "recorded clean", in_thread(alert.id))
    await asker.expect("recorded clean")
    await sender.repeated()
    await sender.resolve(fired)
    assert (await asker.expect("Resolved.*DiskFull.*It lasted")).id == alert.id

    assert host.ran() == [["look"], ["clean"]] and len(llm.seen) == 2
    assert {answer.thread for answer in asker.answers() if answer.id != alert.id} == {alert.id}
    messages = path("rooms", asker.id, "messages")
    timeline = await ana.user.connection.api.call("GET", messages, None, dir="b", limit="100")
    kinds = {event["type"] for event in timeline["chunk"] if "state_key" not in event}
    assert kinds == {"m.room.encrypted"}
    records = [(r["event"], r["user"], r["command"]) for r in await fleet.audit()]
    assert ("finished", "webhook:alerts", f"{host.record} look") in records
    assert ("refused", "webhook:alerts", fix) in records
    assert records[-4:] == [
        ("requested", ana.id, fix),
        ("approved", bo.id, fix),
        ("started", ana.id, fix),
        ("finished", ana.id, fix),
    ]
    assert (await fleet.cli("audit", "verify")).returncode == 0


async def test_an_alert_is_posted_once_through_a_crash_and_an_outage(fleet, hooks, homeserver, ana):
    ops, alias = await fleet.agent(), unique("alerts")
    room = await ana.create_room(ops, room_alias_name=alias)
    fleet.configure(webhooks={"alerts": hook(f"#{alias}:test.local", do=[{"reply": "looking"}])})
    fleet.start()
    await room.joined(ops)
    await asyncio.gather(*(hooks.send("ops/alerts", notification("First")) for _ in range(10)))
    first = await room.expect("First")
    await room.expect("looking")

    fleet.kill()
    await homeserver.stop()
    try:
        fleet.start()
        for body in [notification("First"), notification("Second")]:
            await hooks.send("ops/alerts", body)
        await hooks.send("ops/alerts", notification("First", "resolved"))
        await hooks.send("ops/alerts", notification("First"))
    finally:
        await homeserver.start()
    assert (await room.expect("Resolved.*First")).id == first.id
    await eventually(lambda: len(saying(room, "looking")) == 2, "the second alert's reply")
    await settle(room)
    assert [len(saying(room, word)) for word in ("First", "Second", "looking")] == [1, 1, 2]


async def test_what_is_wrong_is_refused_and_json_is_posted(fleet, hooks, ana):
    ops = await fleet.agent()
    room = await ana.create_room(ops)
    deploys = hook(room.id, "json", text="**{app.name}** by {who.0}", do=[{"reply": "{sender}"}])
    fleet.configure(webhooks={"alerts": hook(room.id), "deploys": deploys})
    fleet.start()
    await room.joined(ops)

    strangers = [("ops/alerts", None), ("ops/alerts", "wrong"), ("ops/alerts", "é")]
    strangers += [("ops/none", TOKEN), ("ops/none", ""), ("nobody/alerts", TOKEN)]
    answers = {await hooks.post(name, notification("X"), token) for name, token in strangers}
    assert [status for status, _ in answers] == [401]

    async def endless():
        for _ in range(20):
            yield b" " * 2**16

    for body, status, cause in [
        ("{", 400, "not JSON"),
        ("[" * 100_000, 400, "nested"),
        ({"alerts": [{}]}, 400, "alerts[0].status"),
    ]:
        answer = await hooks.post("ops/alerts", body)
        assert answer[0] == status and cause in answer[1]
    status, why = await hooks.post("ops/deploys", endless())
    assert status == 413 and "1048576 bytes" in why

    with closing(sqlite3.connect(fleet.folder / "data/fleet.db", timeout=30)) as database:
        database.execute("ALTER TABLE turns RENAME TO away")
        status, _ = await hooks.post("ops/alerts", notification("Unstored"))
        database.execute("ALTER TABLE away RENAME TO turns")
    assert status == 503
    await hooks.send("ops/alerts", notification("Unstored"))
    await room.expect("Unstored")

    body = {"app": {"name": "<b>shop</b>"}, "who": ["!ping @room"], "sender": ana.id}
    for key in ("one", "one", "two"):
        await hooks.send("ops/deploys", body, Idempotency_Key=key)
    await eventually(lambda: len(saying(room, "webhook:deploys")) == 2, "both replies")
    await settle(room)
    posts = saying(room, "shop")
    html = "<strong>&lt;b&gt;shop&lt;/b&gt;</strong> by !ping @room"
    assert [(post.html, post.mentions) for post in posts] == [(html, [])] * 2
    assert TOKEN not in fleet.log and "Traceback" not in fleet.log


async def test_an_alert_that_cannot_be_posted_is_not_lost(fleet, hooks, ana):
    ops = await fleet.agent()
    room, unlisted = await ana.create_room(), await ana.create_room(ops)
    fleet.configure(
        access={"users": [ana.id], "rooms": [room.id]},
        webhooks={
            "alerts": hook(room.id),
            "unlisted": hook(unlisted.id),
            "lost": hook("#no:test.local"),
        },
    )
    fleet.start()
    causes = {"alerts": "invite it", "unlisted": "access.rooms", "lost": "leads to no room"}
    posts = (hooks.post(f"ops/{name}", notification("Early")) for name in causes)
    for (status, text), cause in zip(await asyncio.gather(*posts), causes.values(), strict=True):
        assert status == 503 and cause in text

    await room.invite(ops)
    await room.joined(ops)
    where = ("rooms", room.id, "state", "m.room.power_levels")
    levels = await ana.request("GET", *where)
    await ana.request("PUT", *where, body=levels | {"events_default": 50})
    await hooks.send("ops/alerts", notification("Early"))
    await fleet.logs("will not take my message")
    await ana.request("PUT", *where, body=levels)
    await settle(room)
    await hooks.send("ops/alerts", notification("Early"))
    await room.expect("Early")


async def test_a_port_that_is_taken_is_named(fleet):
    await fleet.agent()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        fleet.write("fleet.yaml", {"http": {"listen": address}})
        result = await fleet.cli("run")
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert address in result.stderr and "http.listen" in result.stderr


async def test_a_schedule_runs_with_its_own_rights_and_goes_on_after_a_crash(fleet, host, ssh, ana):
    ops = await fleet.agent(
        ssh=ssh("schedule", commands={"ours": {"run": "true", "users": [ana.id]}})
    )
    room = await ana.create_room(ops)
    do = [{"ssh": {"command": "note", "target": "web1", "args": {"word": "{sender}"}}}]
    do.append({"ssh": {"command": "ours", "target": "web1"}})
    fleet.configure(schedules=[{"cron": "*/2 * * * * *", "room": room.id, "do": do}])
    fleet.start()
    await room.expect("recorded schedule")
    await room.expect("Refused")
    fleet.kill()
    before = len(host.ran())
    fleet.start()
    await eventually(lambda: len(host.ran()) >= before + 2, "two more runs")
    await fleet.stop()
    runs = [record["trigger"] for record in await fleet.audit() if record["event"] == "started"]
    assert len(host.ran()) <= len(runs) == len(set(runs))

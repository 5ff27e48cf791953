"""`!silence` and its polling, with a real Alertmanager, worker and store."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from aiohttp import web
from kit.incidents import alerting, fire, stored
from kit.models import Reply
from kit.person import eventually
from kit.programs import free_port
from kit.turns import ANA, BO, message

from mxfleet.core.incidents import lifecycle
from mxfleet.core.values.actions import Consult
from mxfleet.core.values.incident import Member
from mxfleet.core.wording import monitoring
from mxfleet.monitoring import api
from mxfleet.monitoring.alertmanager import Alertmanager
from mxfleet.runtime.incidents import polling
from mxfleet.runtime.incidents.changes import update
from mxfleet.runtime.incidents.polling import Poller
from mxfleet.runtime.incidents.watches import Watches


def disk(host, **more):
    return {"alertname": "DiskFull", "instance": host} | more


def members(*labels):
    return tuple(Member(each, 0) for each in labels)


@pytest.fixture
async def server(alertmanager):
    return await alertmanager(f"http://127.0.0.1:{free_port()}", "unused")


@pytest.fixture
def ops(local_agent):
    """An agent that silences at `url`. Its `ahead` moves its clock."""
    local_agent.ahead = 0

    @asynccontextmanager
    async def running(url):
        local_agent.configure(**alerting({"alertmanager": url} if url else {}, notify=[BO]))
        async with local_agent.running() as agent:
            context = agent.worker.context
            agent.worker.context = replace(context, clock=lambda: context.clock() + agent.ahead)
            yield agent

    return running


async def say(agent, text, user=ANA, **more):
    (active,) = await agent.take(message(text, user, **more))
    await eventually(lambda: active.closed, lambda: f"an end to {agent.chat.texts}")
    await agent.idle()
    return agent.chat.texts[-1]


async def poll(agent, poller=None):
    await (poller or Poller(agent.worker)).poll()
    await agent.idle()


async def silenced(server):
    return [each["labels"] for each in await server.get("alerts") if each["status"]["silencedBy"]]


async def audited(agent):
    rows = await agent.query("SELECT * FROM audit")
    return [" ".join(map(str, row)) for row in rows]


async def test_a_silence_covers_its_alerts_alone_and_the_next_replaces_it(ops, server):
    own = [disk("web1"), disk("wéb.*", __rule__="7")]
    for labels in (*own, disk("web2"), disk("web1", mount="/var"), disk("wéb2", __rule__="7")):
        await server.fire(labels)
    async with ops(server.url) as agent:
        incident, _ = await fire(agent, alerts=members(own[0] | {"empty": ""}, own[1]))
        assert "Silenced" in await say(agent, "!silence 1h30m a known leak")
        assert sorted(map(str, await silenced(server))) == sorted(
            str(dict(sorted(each.items()))) for each in own
        )
        first = await server.silences()
        assert all(s["createdBy"] == ANA and "a known leak" in s["comment"] for s in first)
        assert not any(matcher["isRegex"] for each in first for matcher in each["matchers"])
        assert "Silenced" in await say(agent, "!silence 2 d longer")
        second = await server.silences()
        assert len(second) == 2 and all(each["endsAt"] > first[0]["endsAt"] for each in second)
        assert (await stored(agent, incident)).state == "silenced"
        assert sum("silenced" in row and ANA in row for row in await audited(agent)) == 2


@pytest.mark.parametrize(
    ("typed", "user", "alerts", "answer"),
    [
        ("!silence 2h", ANA, [disk("a")], "DURATION REASON"),
        ("!silence a leak", ANA, [disk("a")], "DURATION REASON"),
        ("!silence 31d a leak", ANA, [disk("a")], "30 days"),
        ("!silence 2h a leak", BO, [disk("a")], "monitoring.users"),
        ("!silence 2h a leak", ANA, [{"empty": ""}], "without labels"),
        ("!silence 2h a leak", ANA, [disk(str(n)) for n in range(101)], "at most 100"),
        ("!silence 2h a leak", ANA, [disk("a")], "cannot reach Alertmanager"),
    ],
)
async def test_what_cannot_be_silenced_keeps_firing(ops, typed, user, alerts, answer):
    async with ops(f"http://127.0.0.1:{free_port()}") as agent:
        incident, _ = await fire(agent, alerts=members(*alerts))
        assert answer in await say(agent, typed, user)
        assert (await stored(agent, incident)).state == "firing"


async def test_without_an_alertmanager_it_says_so(ops):
    async with ops(None) as agent:
        await fire(agent)
        assert "monitoring.alertmanager" in await say(agent, "!silence 2h a leak")


@pytest.mark.parametrize(
    ("status", "body", "answer"),
    [
        (200, "<html>", "does not answer like"),
        (200, "{}", "does not answer like"),
        (401, "", "refuses my login"),
        (302, "", "redirects"),
        (500, "bad password hunter2-hunter2", "HTTP 500"),
    ],
)
async def test_a_wrong_answer_is_one_sentence_without_secrets(ops, status, body, answer):
    async def respond(request):
        return web.Response(status=status, text=body, headers={"Location": "/elsewhere"})

    runner, port = web.ServerRunner(web.Server(respond)), free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    login = {"url": f"http://127.0.0.1:{port}", "user": "ops", "password": "hunter2-hunter2"}
    async with ops(login) as agent:
        await fire(agent)
        said = await say(agent, "!silence 2h a leak")
        assert answer in said and "hunter2" not in said and "Escalation goes on" in said
        assert "hunter2" not in agent.worker.context.mask("it is hunter2-hunter2")
    await runner.cleanup()


async def test_a_crash_or_a_lost_answer_makes_no_second_silence(ops, server, monkeypatch):
    real, posted = Alertmanager.silence, asyncio.Event()

    async def never_answered(*args):
        await real(*args)
        if posted.is_set():
            raise api.ServiceError("Alertmanager", monitoring.TOO_SLOW, detail="10 s")
        posted.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(Alertmanager, "silence", never_answered)
    await server.fire(disk("web1"))
    async with ops(server.url) as agent:
        incident, _ = await fire(agent)
        await agent.take(message("!silence 2h a leak"))
        await posted.wait()
    agent.ahead = 3600  # The gate would now refuse the command for its age.
    async with ops(server.url):
        await agent.idle()
        assert "Silenced" in agent.chat.texts[-1]
        (silence,) = await server.silences()
        assert (await stored(agent, incident)).silence_ids == (silence["id"],)


async def test_a_partial_failure_says_what_was_made(ops, server):
    async with ops(server.url) as agent:
        incident, _ = await fire(agent, alerts=members(disk("web1"), {"": "no name"}))
        said = await say(agent, "!silence 2h a leak")
        assert "Only 1 of 2" in said and "Silenced" not in said
        assert len(await server.silences()) == 1
        assert (await stored(agent, incident)).state == "firing"
        assert any("1 of 2 alerts" in row for row in await audited(agent))


async def test_alerts_that_end_while_silenced_are_resolved_after_a_restart(ops, server):
    sent = [await server.fire(disk(host)) for host in ("web1", "web2")]
    async with ops(server.url) as agent:
        incident, _ = await fire(agent, key="group:1", alerts=members(disk("web1"), disk("web2")))
        await say(agent, "!silence 2h a leak")
        await server.resolve(sent[0])
        await poll(agent)
        assert [each.firing for each in (await stored(agent, incident)).alerts] == [False, True]
        assert "web2" in agent.chat.texts[0] and "web1" not in agent.chat.texts[0].split("\n", 1)[1]
    await server.resolve(sent[1])
    async with ops(server.url):
        await poll(agent)
        assert "Resolved" in agent.chat.texts[0] and "It lasted" in agent.chat.texts[0]
        await poll(agent)
        assert not await Watches(agent.worker.context).all()


async def test_an_outage_or_a_restart_of_alertmanager_resolves_nothing_at_once(ops, server):
    await server.fire(disk("web1"))
    async with ops(server.url) as agent:
        incident, _ = await fire(agent)
        await say(agent, "!silence 2h a leak")
        poller = Poller(agent.worker)
        await poll(agent, poller)
        server.stop()
        for _ in range(2):
            await poll(agent, poller)
            agent.ahead += polling.REFILL_TIME
        server.start()
        await server.ready()
        await poll(agent, poller)
        assert (await stored(agent, incident)).state == "silenced"
        agent.ahead += polling.REFILL_TIME
        await poll(agent, poller)
        assert (await stored(agent, incident)).state == "resolved"


async def test_an_alert_from_another_server_is_never_taken_for_ended(ops, server):
    async with ops(server.url) as agent:
        incident, _ = await fire(agent)
        assert "does not list" in await say(agent, "!silence 2h a leak")
        poller = Poller(agent.worker)
        for _ in range(2):
            await poll(agent, poller)
            agent.ahead += polling.REFILL_TIME
        assert (await stored(agent, incident)).state == "silenced"


async def test_a_silence_that_is_expired_early_or_outgrown_pages_again(ops, server):
    def grow(current):
        new = Member(disk("web2"), agent.worker.context.clock())
        return lifecycle.Change(replace(current, alerts=(*current.alerts, new)))

    for host in ("web1", "web2"):
        await server.fire(disk(host))
    async with ops(server.url) as agent:
        incident, _ = await fire(agent)
        await say(agent, "!silence 2h a leak")
        await server.expire(*await server.silences())
        await poll(agent)
        page = list(agent.chat.messages.values())[-1].first
        assert "silence has ended" in page.text and page.mentions == (ANA, BO)
        await say(agent, "!silence 2h a leak")
        await update(agent.worker.context, agent.worker.submit, incident, grow)
        await poll(agent)
        assert list(agent.chat.messages.values())[-1].first.mentions == (ANA, BO)
        assert (await stored(agent, incident)).state == "firing"


async def test_it_looks_once_more_just_before_a_silence_ends(ops, server):
    sent = await server.fire(disk("web1"))
    async with ops(server.url) as agent:
        incident, _ = await fire(agent)
        await say(agent, "!silence 2h a leak")
        poller, agent.ahead = Poller(agent.worker), 7188
        await poller.poll_if_due()
        await server.resolve(sent)
        agent.ahead += 10
        await poller.poll_if_due()
        assert (await stored(agent, incident)).state == "resolved"


async def test_a_responder_cancels_an_alerts_model_turn_and_nothing_else(local_agent, model):
    llm = await model(Reply("thinking for a long time", fault="stall"))
    local_agent.configure(**alerting(), llm={"primary": llm.config})
    async with local_agent.running() as agent:
        incident, thread = await fire(agent, do=[Consult("Find the cause")])
        await eventually(lambda: llm.seen, lambda: "a request")
        await agent.take(message("!cancel", BO, thread=thread))
        await agent.chat.shows("monitoring.users")
        await agent.take(message("!cancel"))
        await agent.chat.shows("Nothing of yours")
        await say(agent, "!cancel", thread=thread)
        assert any("cancelled the model" in text for text in agent.chat.texts)
        assert (await stored(agent, incident)).state == "firing"
        assert any("cancelled" in row and ANA in row for row in await audited(agent))

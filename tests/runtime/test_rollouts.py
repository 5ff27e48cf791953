"""Runs on several hosts, with a real worker, store and SSH server."""

import asyncio
from dataclasses import replace

import pytest
from kit.deploys import deploy, done, pushed, rolled_back, typed_back
from kit.models import Reply
from kit.person import eventually
from kit.turns import ANA, BO, deletion, message

from mxfleet.core.values.journal import Ended, Turn
from mxfleet.core.values.tool_calls import ToolCall
from mxfleet.runtime import live_message
from mxfleet.store import audit

DEPLOY = "!deploy web v2"


@pytest.fixture
def ops(local_agent, host, tmp_path):
    """Configures `!deploy`. `ops.flag(name)` is a file that holds or breaks a host."""

    def configure(*, section=None, config=None, **keys):
        local_agent.configure(ssh=deploy(host, tmp_path, **keys) | (section or {}), **config or {})
        return local_agent

    configure.flag = tmp_path.joinpath
    yield configure
    for held in tmp_path.glob("hold.*"):
        held.unlink()


async def say(agent, text, user=ANA, **more):
    """Send a message, wait for its turn to close, and return the newest message."""
    (active,) = await agent.take(message(text, user, **more))
    await eventually(lambda: active.closed, lambda: f"an end to {agent.chat.texts}")
    return "".join(agent.chat.texts[-1:])


async def records(agent):
    return [row.record for row in await audit.after(agent.database, 0, 1000)]


async def test_each_step_has_a_start_and_an_end_in_the_audit_log(ops, host):
    async with ops(hosts=2).running() as agent:
        assert "Done" in await say(agent, DEPLOY)
        steps = [(each.event, each.step) for each in await records(agent) if each.step]
    assert host.ran() == done("web1", "web2")
    labels = [f"step {step} for web{number}" for number in (1, 2) for step in (1, 2, 3, 4)]
    assert steps == [(event, label) for label in labels for event in ("started", "finished")]


async def test_a_resume_needs_approval_and_its_code_works_once(ops, host):
    ops.flag("broken.web2").touch()
    async with ops(approval="second_person").running() as agent:
        await agent.take(message(DEPLOY))
        await say(agent, await typed_back(agent.chat, "approve"), BO)
        resume = await typed_back(agent.chat, "resume")
        await agent.idle()
        ops.flag("broken.web2").unlink()
        await agent.take(message(resume, BO))
        approve = await typed_back(agent.chat, "approve")
        assert host.ran() == done("web1") + rolled_back("web2")
        await say(agent, approve)
        await agent.idle()
        assert "Refused" in await say(agent, resume)
    assert host.ran() == done("web1") + rolled_back("web2") + done("web2", "web3")


async def test_of_two_resumes_at_once_only_one_runs(ops, host):
    ops.flag("broken.web1").touch()
    async with ops(hosts=1).running() as agent:
        await say(agent, DEPLOY)
        resume = await typed_back(agent.chat, "resume")
        ops.flag("broken.web1").unlink()
        await agent.take(message(resume), message(resume, BO))
        await agent.idle()
    assert host.ran() == rolled_back("web1") + done("web1")
    assert sum("Refused" in text for text in agent.chat.texts) == 1


@pytest.mark.parametrize("change", [{"users": [BO]}, {"steps": [{"run": "echo {version}"}]}])
async def test_a_resume_is_judged_on_the_current_config(ops, host, change):
    ops.flag("broken.web1").touch()
    async with ops().running() as agent:
        await say(agent, DEPLOY)
    async with ops(**change).running() as agent:
        assert "Refused" in await say(agent, await typed_back(agent.chat, "resume"))
    assert host.ran() == rolled_back("web1")


async def test_a_stop_lets_the_host_in_progress_finish(ops, host):
    ops.flag("hold.web1").touch()
    async with ops(users=[ANA]).running() as agent:
        await agent.take(message(DEPLOY))
        await pushed(host, "web1")
        assert "pong" in await say(agent, "!ping")
        assert "0 of 3" in await say(agent, "!status", BO)
        assert "deploy" not in await say(agent, "!status", BO, room="!other")
        assert "Refused" in await say(agent, "!stop", BO)
        await say(agent, "!stop")
        ops.flag("hold.web1").unlink()
        await agent.idle()
        assert ("stopped", ANA) in [(each.event, each.user) for each in await records(agent)]
    assert host.ran() == done("web1")
    assert "Halted" in await agent.chat.shows("!resume")


async def test_a_stop_without_a_code_does_not_guess_between_two_runs(ops, host):
    ops.flag("hold.web1").touch()
    ops.flag("hold.web3").touch()
    async with ops(hosts=4).running() as agent:
        await agent.take(message("!deploy web1,web2 v2"), message("!deploy web3,web4 v2"))
        await asyncio.gather(pushed(host, "web1"), pushed(host, "web3"))
        assert (await say(agent, "!stop")).count("`!stop ") >= 2
        assert "stopped" not in [each.event for each in await records(agent)]


async def test_a_cancel_interrupts_the_step_and_undoes_nothing(ops, host):
    ops.flag("hold.web1").touch()
    async with ops().running() as agent:
        await agent.take(message(DEPLOY))
        await pushed(host, "web1")
        await say(agent, "!cancel")
        await agent.idle()
    assert host.ran() == done("web1")[:2]


async def test_deleting_the_request_begins_no_more_hosts(ops, host):
    ops.flag("hold.web1").touch()
    async with ops().running() as agent:
        await agent.take(asked := message(DEPLOY))
        await pushed(host, "web1")
        (deleting,) = await agent.take(deletion(asked.id))
        await eventually(lambda: deleting.closed, "the deletion")
        ops.flag("hold.web1").unlink()
        await agent.idle()
    assert {run[1] for run in host.ran()} == {"web1"}


@pytest.mark.parametrize(
    "change", [{"users": [BO]}, {"approval": "confirm"}, {"steps": [{"run": "echo {version}"}]}]
)
async def test_a_reload_halts_the_run_before_the_next_host(ops, host, change):
    ops.flag("hold.web1").touch()
    async with ops().running() as agent:
        await agent.take(message(DEPLOY))
        await pushed(host, "web1")
        async with agent.context_of(ops(**change).agent) as agent.worker.context:
            ops.flag("hold.web1").unlink()
            await agent.idle()
    assert host.ran() == done("web1")
    assert "Halted" in agent.chat.texts[-1]


@pytest.mark.parametrize(("pause", "expected"), [(0, ["web1", "web2"]), (301, ["web1"])])
async def test_after_a_restart_a_run_continues_unless_it_is_too_old(ops, host, pause, expected):
    check = f"echo > {ops.flag('checking')}; ! test -e {ops.flag('broken')}"
    steps = [
        {"run": f"{host.record} {{host}} {{version}}"},
        {"check": check, "tries": 100, "every": 0.05},
    ]
    ops.flag("broken").touch()
    async with ops(hosts=2, steps=steps).running() as agent:
        await agent.take(message(DEPLOY))
        await eventually(ops.flag("checking").exists, "the check")
    ops.flag("broken").unlink()
    async with agent.running(begin=False):
        context = agent.worker.context
        agent.worker.context = replace(context, clock=lambda: context.clock() + pause)
        agent.worker.open()
        await agent.idle()
    assert [run[0] for run in host.ran()] == expected
    assert ("Halted" if pause else "Done") in "\n".join(agent.chat.texts)


async def test_a_step_may_run_on_another_host(ops, host):
    targets = {"targets": {"web1": host.target | {"tags": ["web"]}, "lb1": host.target}}
    steps = [{"run": f"{host.record} {{host}} {{version}}", "target": "lb1"}]
    async with ops(section=targets, steps=steps, targets=["web"]).running() as agent:
        await say(agent, DEPLOY)
        started = [each for each in await records(agent) if each.event == "started"]
    assert host.ran() == [["web1", "v2"]]
    assert [(each.target, each.step) for each in started] == [("lb1", "step 1 for web1")]


async def test_the_model_asks_for_a_rollout_by_name_and_a_person_confirms(ops, host, model):
    call = ("ssh_command", {"target": "web", "command": "deploy v2"})
    llm = await model(lambda seen: "Out." if seen.results else Reply(calls=[call]), api="ollama")
    config = {"llm": {"primary": llm.config}, "tools": {"ssh_command": {}}}
    async with ops(hosts=2, config=config).running() as agent:
        await agent.take(message("ship v2"))
        approve = await typed_back(agent.chat, "approve")
        assert not host.ran()
        await say(agent, approve)
        await agent.chat.shows("Out.")
    assert host.ran() == done("web1", "web2")


async def test_a_configs_own_status_command_hides_the_built_in_one(ops):
    rule = {"when": {"command": "status"}, "do": [{"reply": "all mine"}]}
    async with ops(config={"rules": [rule]}).running() as agent:
        assert await say(agent, "!status") == "all mine"


async def test_the_file_of_many_hosts_is_sent_even_after_a_crash(local_agent, host, monkeypatch):
    targets = {f"web{n}": host.target | {"tags": ["web"]} for n in range(12)}
    noisy = {"run": "seq $$ $(($$ + 9))", "users": [ANA]}
    local_agent.configure(ssh={"trust": "any", "targets": targets, "commands": {"noisy": noisy}})
    files = []

    async def send_file(to, file, key, priority):
        files.append(file)

    with monkeypatch.context() as patch:
        patch.setattr(live_message, "FIRST_PAUSE", 600)
        patch.setattr(local_agent.chat, "send", lambda *_, **__: asyncio.Event().wait())
        async with local_agent.running() as agent:
            (active,) = await agent.take(message("!noisy web"))
            await eventually(lambda: active.turn.every(Ended), "the run's end")
    local_agent.chat.send_file = send_file
    async with local_agent.running() as agent:
        await agent.idle()
    assert [file.data.count(b"==> web") for file in files] == [12]


async def test_a_halt_of_a_webhooks_run_mentions_its_approver(ops):
    ops.flag("broken.web1").touch()
    async with ops(users=["webhook:ci", BO], approval="second_person").running() as agent:
        call = ToolCall("ssh", {"name": "deploy", "target": "web", "args": {"version": "v2"}})
        await agent.worker.submit([Turn(message("ci", "webhook:ci"), (call,))], {})
        await say(agent, await typed_back(agent.chat, "approve"), BO)
        await agent.idle()
    notice = list(agent.chat.messages.values())[-1].first
    assert "halted" in notice.text and notice.mentions == (BO,)

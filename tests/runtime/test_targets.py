"""Typed commands on several hosts, on local targets and with `fetch`, through the real runtime."""

import pytest
from kit.programs import free_port
from kit.turns import ANA, message

from mxfleet.core.ports import Undeliverable
from mxfleet.core.values.journal import Ended
from mxfleet.core.values.messages import File
from mxfleet.core.values.tool_calls import Status


@pytest.fixture
def ask(local_agent, ssh, host):
    """Type a line for the one command `do`, and return its outcome. `ask.files` are those sent."""
    web = host.target | {"tags": ["web"]}
    hosts = {"web1": web, "down": web | {"port": free_port()}, "web2": web, "web3": web}

    async def send_file(to, file, key, *, priority=None):
        if file.name == "rejected":
            raise Undeliverable("too large")
        ask.files.append(file)

    async def ask(typed, hosts=hosts, **command):
        local_agent.configure(ssh=ssh(ANA, commands={"do": command}, targets=hosts, trust="any"))
        async with local_agent.running() as agent:
            (active,) = await agent.take(message(typed))
            await agent.idle()
        return active.turn.find(Ended, "0").outcome

    ask.files, local_agent.chat.send_file = [], send_file
    return ask


async def test_hosts_run_together_and_a_failure_hides_nothing(ask, host):
    meet = f"until [ $(grep -ao here {host.folder}/runs | wc -l) = 3 ]; do sleep 0.05; done"
    outcome = await ask("!do web", run=f"{host.record} here; {meet}; seq 500")
    codes = {each.host: each.exit_code for each in outcome.hosts}
    assert outcome.status is Status.FAILED
    assert codes == {"web1": 0, "down": None, "web2": 0, "web3": 0}
    assert ask.files[0].data.count(b"\n250\n") == 3


async def test_no_more_hosts_run_at_once_than_allowed(ask, host):
    await ask("!do web", run=f"{host.record} 1; sleep 0.3; {host.record} -1", parallel=2)
    steps = [int(step) for (step,) in host.ran()]
    assert len(steps) == 6
    assert max(sum(steps[:end]) for end in range(6)) <= 2


async def test_going_in_turn_stops_at_a_failure(ask, host):
    outcome = await ask("!do web", run=str(host.record), parallel=1)
    statuses = {each.host: each.status for each in outcome.hosts}
    assert statuses.pop("down") is Status.FAILED  # The config is written in alphabetical order.
    assert set(statuses.values()) == {Status.SKIPPED} and host.ran() == []


async def test_the_secrets_in_a_local_targets_env_are_masked(ask):
    here = {"here": {"local": True, "env": {"API_TOKEN": "swordfish", "REGION": "eu-west-1"}}}
    outcome = await ask("!do here", here, run="echo $API_TOKEN $REGION", targets=["here"])
    assert outcome.hosts[0].output == "••• eu-west-1"


async def test_a_fetched_file_is_sent_and_a_failed_upload_is_reported(ask, local_agent, tmp_path):
    for name in ("app.log", "rejected"):
        (tmp_path / name).write_text("line\n")
        await ask(f"!do web1 {name}", fetch=f"{tmp_path}/{{file}}", args={"file": ".+"})
    assert ask.files == [File("app.log", "text/plain", b"line\n")]
    assert "`app.log` (5 B)" in local_agent.chat.texts[0]
    assert "could not send `rejected` (5 B)" in local_agent.chat.texts[-1]

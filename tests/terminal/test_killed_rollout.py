"""A rollout whose terminal was killed."""

from types import SimpleNamespace

from kit.deploys import deploy, pushed
from kit.turns import message

from mxfleet.terminal.session import Session


async def test_the_next_terminal_says_how_it_ended(local_agent, host, tmp_path):
    local_agent.configure(ssh=deploy(host, tmp_path))
    (hold := tmp_path / "hold.web1").touch()
    async with local_agent.running() as agent:
        await agent.take(message("!deploy web v2"))
        await pushed(host, "web1")
        await agent.query("UPDATE turns SET channel = 'terminal'")
    hold.unlink()
    notes = []
    async with agent.running():
        await Session(agent.worker, SimpleNamespace(note=notes.append), None).close_abandoned()
    (note,) = notes
    assert "Outcome unknown" in note
    assert "!resume" in note

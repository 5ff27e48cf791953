"""What a turn says when a secret or a change of config meets a call."""

from dataclasses import replace

import pytest
from kit.person import eventually
from kit.turns import message

from mxfleet.core.values.journal import Requested

SECRET = "sk-0123456789abcdefghijklmnopqrstuvwxyz"
PLUGIN = '''
from mxfleet import tool

@tool
def note(timezone: str) -> str:
    """Takes anything."""
    return "noted"
'''


@pytest.mark.parametrize(
    ("tool", "filler", "age"),
    [("note", 160, 3600), ("note", 160, 0), ("note", 260, 0), ("current_time", 260, 0)],
)
async def test_a_line_that_is_cut_short_shows_no_part_of_a_secret(
    local_agent, model, tool, filler, age
):
    llm = await model("An answer.")
    call = {"name": tool, "args": {"timezone": "x" * filler + SECRET}}
    local_agent.configure(
        rules=[{"when": {"command": "time"}, "do": [{"tool": call}]}],
        tools={tool: {"users": ["@*:test.local"]}},
        plugin=PLUGIN,
        ssh={"trust": "any"},
        llm={"primary": llm.config | {"api_key": SECRET}},
    )
    async with local_agent.running() as agent:
        await agent.take(message("!time", age=age), message("why?"))
        await agent.idle()
    assert "xxx" in agent.chat.texts[0]
    assert SECRET[:8] not in f"{agent.chat.texts} {llm.seen[0].messages}"


async def test_a_yes_to_a_block_is_refused_once_writing_has_been_switched_off(
    local_agent, model, tmp_path
):
    llm, repo = await model("```py:a.py\nx\n```"), tmp_path / "repo"
    repo.mkdir()
    workspace = {"repos": {"shop": str(repo)}, "writable": True}
    local_agent.configure(llm={"primary": llm.config}, workspace=workspace, ssh={"trust": "any"})
    async with local_agent.running() as agent:
        (task,) = await agent.take(message("write it"))
        await eventually(lambda: task.waiting)
        old, tools = agent.worker.context, await agent.worker.context.tools()

        async def reading_only(wait=True):
            return {name: tool for name, tool in tools.items() if tool.spec.read_only}

        new = replace(old.agent, workspace=replace(old.agent.workspace, writing=None))
        agent.worker.context = replace(old, agent=new, tools=reading_only)
        await agent.take(message(f"!approve {task.turn.every(Requested)[0].code}"))
        await agent.idle()
    assert "Refused" in agent.chat.texts[-1] and not (repo / "a.py").exists()

"""When a turn's message goes out before the turn has ended."""

import asyncio

from kit.models import Reply
from kit.turns import message

from mxfleet.runtime import live_message


async def test_an_answer_written_at_once_after_long_thought_is_not_edited(
    local_agent, model, monkeypatch
):
    async def after_thought(_seen):
        await asyncio.sleep(2)
        return Reply("the disk is full", delay=0.4)

    # Counted from the request, this would end between two words.
    monkeypatch.setattr(live_message, "FIRST_PAUSE", 3.4)
    llm = await model(after_thought, api="ollama")
    local_agent.configure(llm={"primary": llm.config})
    async with local_agent.running() as agent:
        await agent.take(message("why?"))
        await agent.idle()

    assert [shown.versions for shown in agent.chat.messages.values()] == [["the disk is full"]]

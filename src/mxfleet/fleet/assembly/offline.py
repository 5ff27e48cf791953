"""Runs an agent in a terminal, without a launcher or a homeserver."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace

from mxfleet import net
from mxfleet.config import Fleet
from mxfleet.core.ports import Chat, Model
from mxfleet.core.values.agent import Agent
from mxfleet.fleet.assembly.agent_context import open_agent_context
from mxfleet.fleet.assembly.fleet_context import FleetContext, mask_for
from mxfleet.llm import build_model
from mxfleet.runtime.housekeeping import erase_now
from mxfleet.runtime.null_chat import NullChat
from mxfleet.runtime.worker import Worker, open_worker
from mxfleet.store.database import open_database

REFRESH_INTERVAL = 0.04


@asynccontextmanager
async def open_model(fleet: Fleet, agent: Agent) -> AsyncIterator[Model | None]:
    """Open the agent's model, or yield None if it has none."""
    if not agent.llm:
        yield None
        return
    async with net.session() as http:
        mask = mask_for(fleet, agent)
        model = build_model(agent.llm.models, http=http, language=agent.language, mask=mask)
        async with aclosing(model):
            yield model


@asynccontextmanager
async def open_offline(fleet: Fleet, agent: Agent, chat: Chat) -> AsyncIterator[Worker]:
    """Open a worker for the agent.

    It shares the journal, audit log and budget with the launcher.
    """
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        database = await enter(open_database(fleet.data, fleet.postgres))
        shared = FleetContext(fleet, database, await enter(net.session()))
        for each in (agent, *_delegates(fleet, agent)):
            own_chat = chat if each is agent else NullChat()
            context = await enter(open_agent_context(each, own_chat, shared))
            # No launcher erases old data for an agent without `matrix`.
            await erase_now(context)
            context = replace(context, refresh=REFRESH_INTERVAL)
            shared.workers[each.id] = await enter(open_worker(context, "terminal"))
        shared.workers[agent.id].open()
        yield shared.workers[agent.id]


def _delegates(fleet: Fleet, agent: Agent) -> list[Agent]:
    """Return the enabled agents that this agent may ask, directly or through others."""
    found = [agent]
    for asker in found:
        for name in (name for tool in asker.tools for name in tool.agents):
            new = all(name != each.id for each in found)
            if new and name in fleet.agents and name not in fleet.disabled:
                found.append(fleet.agents[name])
    return found[1:]

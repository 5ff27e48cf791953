"""An agent outside the launcher: for a terminal, with no homeserver."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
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

REFRESH = 0.04


@asynccontextmanager
async def open_model(fleet: Fleet, agent: Agent) -> AsyncIterator[Model | None]:
    if not agent.llm:
        yield None
        return
    async with net.session() as http:
        mask = mask_for(fleet, agent)
        model = build_model(agent.llm.models, http=http, language=agent.language, mask=mask)
        try:
            yield model
        finally:
            await model.aclose()


@asynccontextmanager
async def open_offline(fleet: Fleet, agent: Agent, chat: Chat) -> AsyncIterator[Worker]:
    """Its turns share the journal, the audit log and the budget with the launcher's."""
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        database = await enter(open_database(fleet.data, fleet.postgres))
        shared = FleetContext(fleet, database, await enter(net.session()))
        for each in (agent, *_colleagues(fleet, agent)):
            context = await enter(
                open_agent_context(each, chat if each is agent else NullChat(), shared)
            )
            await erase_now(context)  # No launcher does it for an agent without `matrix`.
            worker = await enter(open_worker(replace(context, refresh=REFRESH), "terminal"))
            shared.workers[each.id] = worker
        shared.workers[agent.id].open()
        yield shared.workers[agent.id]


def _colleagues(fleet: Fleet, agent: Agent) -> list[Agent]:
    """The enabled agents that it may ask, itself or through others."""
    found = [agent]
    for asker in found:
        for name in (name for tool in asker.tools for name in tool.agents):
            new = all(name != each.id for each in found)
            if new and name in fleet.agents and name not in fleet.disabled:
                found.append(fleet.agents[name])
    return found[1:]

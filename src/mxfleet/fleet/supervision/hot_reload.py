"""Gives a running agent a new bundle when its config changes, with no break in its turns."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

import structlog

from mxfleet.config import Fleet
from mxfleet.core.ports import Chat
from mxfleet.core.values.agent import Agent
from mxfleet.fleet.assembly.agent_context import open_agent_context
from mxfleet.fleet.assembly.fleet_context import FleetContext
from mxfleet.runtime.active_turn import ActiveTurn
from mxfleet.runtime.agent_context import AgentContext
from mxfleet.runtime.worker import Worker

TIDY_EVERY = 1.0

log = structlog.get_logger()


def differs(agent_id: str, old: Fleet, new: Fleet) -> bool:
    """In anything that the agent's bundle is built from. A plugin always counts as changed."""
    before, now = ((f.agents.get(agent_id), f.secrets, f.private) for f in (old, new))
    return before != now


class HotReload:
    def __init__(self, agent_id: str, chat: Chat, shared: FleetContext) -> None:
        self.due = asyncio.Event()  # Set it once `shared.fleet` has changed. The swap clears it.
        self._id, self._chat, self._shared = agent_id, chat, shared
        self._newest = AsyncExitStack()
        # A command under way needs its old connection: these close once their users have ended.
        self._retired: dict[AsyncExitStack, Sequence[ActiveTurn]] = {}

    async def first(self) -> AgentContext:
        agent = self._shared.fleet.agents[self._id]
        return await self._newest.enter_async_context(
            open_agent_context(agent, self._chat, self._shared)
        )

    async def next(self, worker: Worker) -> Agent:
        """Wait for a change, and apply it."""
        while not self.due.is_set():
            await self._tidy()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.due.wait(), TIDY_EVERY if self._retired else None)
        old, self._newest = self._newest, AsyncExitStack()
        self._retired[old] = ()
        fleet = self._shared.fleet
        worker.context = await self.first()
        # Every agent's turns, since one of them may be asking this agent a question.
        tasks = (active for each in self._shared.workers.values() for active in each.tasks.values())
        self._retired[old] = [active for active in tasks if active.working]
        if fleet is self._shared.fleet:
            self.due.clear()
        log.info("took a new config")
        return worker.context.agent

    async def close(self) -> None:
        await asyncio.gather(*(each.aclose() for each in (*self._retired, self._newest)))

    async def _tidy(self) -> None:
        if self._retired:
            alive = {
                active for each in self._shared.workers.values() for active in each.tasks.values()
            }
            for stack, users in list(self._retired.items()):
                if not any(active.working for active in alive.intersection(users)):
                    await stack.aclose()
                    del self._retired[stack]

"""Keeps a launcher's agents in line with the configs, the operators' wishes and its leases."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

import structlog

from mxfleet.config import ConfigError, Fleet
from mxfleet.fleet.assembly import roster
from mxfleet.fleet.assembly.fleet_context import FleetContext, mask_for
from mxfleet.fleet.cluster import placement
from mxfleet.fleet.cluster.ownership import Ownership
from mxfleet.fleet.process.log_setup import Output
from mxfleet.fleet.supervision.agent_supervisor import AgentSupervisor, Tally
from mxfleet.fleet.supervision.config_reload import log_problems, reread
from mxfleet.store import control_requests
from mxfleet.store.control_requests import EVERY_AGENT, ControlRequest
from mxfleet.store.database import StoreError

POLL = 0.25  # One look at the wishes, for the whole fleet.
STAGGER = 0.01  # Between two agents' starts, to spare the homeserver and the event loop.
SWAPPING_TIME = 5.0

log = structlog.get_logger()


class Supervisor:
    def __init__(
        self,
        shared: FleetContext,
        chosen: Collection[str],
        output: Output,
        ownership: Ownership,
        owner: asyncio.TaskGroup,
    ) -> None:
        """`chosen` are the only agents to run, if there are any."""
        self.shared, self.output, self.ownership, self._owner = shared, output, ownership, owner
        self.chosen = set(chosen)
        self.members: dict[str, AgentSupervisor] = {}
        self.tallies: defaultdict[str, Tally] = defaultdict(Tally)
        self.held: frozenset[str] = frozenset()
        self.heeded = 0
        self.problems: Sequence[str] = ()
        self.news = asyncio.Event()  # There is something to report.
        self._stirred = asyncio.Event()
        self._reload_asked = False
        self._survey()

    def __contains__(self, agent_id: object) -> bool:
        """Whether some launcher runs the agent, or will when it is next started."""
        return agent_id in self.offers or self.offered_elsewhere(agent_id)

    def offered_elsewhere(self, agent_id: object) -> bool:
        others = (v for name, v in self.ownership.launchers.items() if name != self.ownership.name)
        return any(agent_id in offered for offered in others)

    def is_chosen(self, agent_id: str) -> bool:
        return not self.chosen or agent_id in self.chosen

    def reload(self) -> None:
        self._reload_asked = True
        self._stirred.set()

    async def recall(self) -> None:
        """Of what was wished before this launcher began, only the stops still count."""
        earlier = await control_requests.after(self.shared.database, 0)
        self.held, self.heeded = (
            control_requests.held(earlier),
            max((w.number for w in earlier), default=0),
        )
        for agent_id in sorted(self.held & self.offers):
            log.warning(f"stays stopped until `mxfleet start {agent_id}`", agent=agent_id)

    async def keep(self) -> NoReturn:
        while True:
            self._stirred.clear()
            if self._reload_asked:
                self._reload_asked = False
                await self._reread(None)
            new: Sequence[ControlRequest] = ()
            with suppress(StoreError):  # The reports fail too, and say so.
                new = await control_requests.after(self.shared.database, self.heeded)
            await self._heed(new)
            await self.arrange()
            if new:
                self.heeded = new[-1].number
                self.news.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stirred.wait(), POLL)

    async def _heed(self, new: Sequence[ControlRequest]) -> None:
        self.held = control_requests.held(new, self.held)
        for wish in new:
            member = self.members.get(wish.agent)
            if wish.action != "resume" and wish.agent != EVERY_AGENT:
                log.info(f"asked to {wish.action}", agent=wish.agent)
            match wish.action:
                case "stop" | "restart" if member:
                    member.stop()
                case "kill" if member:
                    member.stop(0)
                case "resume" if wish.agent in self.shared.workers:
                    self._owner.create_task(self._resume(wish.agent))
            if wish.action in ("start", "restart") and self.chosen and wish.agent not in self:
                self.chosen.add(wish.agent)
        if named := {w.agent for w in new if w.action in ("start", "restart", "reload")}:
            await self._reread(None if EVERY_AGENT in named else named)

    async def _resume(self, agent_id: str) -> None:
        while worker := self.shared.workers.get(agent_id):
            with suppress(StoreError, RuntimeError):  # The latter, if the agent has just stopped.
                return await worker.resume()
            await asyncio.sleep(1)
        return None

    async def _reread(self, only: Collection[str] | None) -> None:
        try:
            fleet, problems = await reread(self.shared.fleet, only)
            self._adopt(fleet)
            log_problems(fleet, only or self.chosen)
        except ConfigError as error:
            problems = [str(problem) for problem in error.problems]
            log.error("cannot read the configs, so it keeps the last", cause="; ".join(problems))
        if only is None:
            self.problems = problems
            log.info("reloaded", problems=len(problems))
        for member in self.members.values():
            if member.state == "failed" and (only is None or member.id in only):
                member.stop(0)  # For another try, now.
        self._survey()
        with suppress(TimeoutError):
            async with asyncio.timeout(SWAPPING_TIME):
                while any(map(_is_changing, self.members.values())):
                    await asyncio.sleep(0.02)

    def _adopt(self, fleet: Fleet) -> None:
        self.shared.fleet = fleet
        self.output.mask = mask_for(fleet, *fleet.agents.values())
        for member in self.members.values():
            member.follow(fleet)

    def _survey(self) -> None:
        self.offers = frozenset(filter(self.is_chosen, roster.runnable(self.shared.fleet)))
        self._teams = placement.teams(roster.enabled(self.shared.fleet))

    async def arrange(self) -> None:
        for member in [member for member in self.members.values() if member.gone]:
            del self.members[member.id]
            await self.ownership.release(member.id)
            self.news.set()
        mine = self.ownership.share(self.offers, self.held, self._teams)
        for agent_id in self.members.keys() - mine:
            # An agent that only moves to another launcher does so between turns.
            if agent_id not in self.offers or agent_id in self.held or self._is_idle(agent_id):
                self.members[agent_id].stop()
        if missing := sorted(mine - self.members.keys()):
            with suppress(StoreError):
                await self._start(missing)

    def _is_idle(self, agent_id: str) -> bool:
        team = next((team for team in self._teams if agent_id in team), frozenset([agent_id]))
        return not any(self.members[name].working for name in team & self.members.keys())

    async def _start(self, agent_ids: Sequence[str]) -> None:
        for place, (agent_id, hold) in enumerate((await self.ownership.take(agent_ids)).items()):
            own = replace(self.shared, database=hold.database)
            member = AgentSupervisor(
                agent_id, own, self.tallies[agent_id], self._changed, self._owner
            )
            member.start(place * STAGGER, hold.lost)
            self.members[agent_id] = member
            self.news.set()

    def _changed(self) -> None:
        self._stirred.set()
        self.news.set()


def _is_changing(member: AgentSupervisor) -> bool:
    if member.stopping:
        return not (member.gone or member.working)
    return bool(member.running and member.running.hot_reload.due.is_set())

"""What a launcher has to say of its agents, and the loop that keeps it in the store."""

import asyncio
import os
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import structlog

from mxfleet.core.text.units import duration
from mxfleet.core.values.agent import Allowance
from mxfleet.fleet.supervision.agent_supervisor import AgentSupervisor
from mxfleet.fleet.supervision.supervisor import Supervisor
from mxfleet.matrix.incoming.sync import POLL
from mxfleet.store import heartbeats
from mxfleet.store.database import StoreError
from mxfleet.store.heartbeats import AgentReport, LauncherReport

SYNC_STALE_AFTER = 2 * POLL  # A sync that nothing wakes takes one POLL.
SHORTEST_PAUSE = 0.1
LONGEST_REASON = 1000

log = structlog.get_logger()


class Heartbeat:
    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor
        self._failing = False
        self._saved_at = time.monotonic()
        self._since = time.time()
        self._saved: Mapping[str, AgentReport] | None = None
        self._cpu, self._cpu_mark = 0.0, (time.monotonic(), time.process_time())

    @property
    def can_store(self) -> bool:
        """The reports are the probe: they are written even while nothing else is."""
        return not self._failing and time.monotonic() - self._saved_at < heartbeats.OVERDUE

    def agents(self) -> dict[str, AgentReport]:
        """Those that should run here."""
        supervisor, now = self.supervisor, time.time()
        found = {
            name: AgentReport(
                "failed", _broken(supervisor, name), supervisor.shared.fleet.user_ids.get(name, "")
            )
            for name in supervisor.shared.fleet.broken
            if supervisor.is_chosen(name) and name not in supervisor.held and name not in supervisor
        }
        return found | {
            name: self._agent(member, now) for name, member in supervisor.members.items()
        }

    async def keep(self) -> NoReturn:
        while True:
            await asyncio.sleep(SHORTEST_PAUSE)
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self.supervisor.news.wait(), heartbeats.EVERY - SHORTEST_PAUSE
                )
            self.supervisor.news.clear()
            await self.save()

    async def save(self) -> None:
        database, ownership = self.supervisor.shared.database, self.supervisor.ownership
        own, agents, saved, self._saved = self._own(), self.agents(), self._saved, None
        try:
            if saved is None:
                await heartbeats.keep_only(database, {ownership.name, *ownership.launchers})
            await heartbeats.save(database, ownership.name, own, agents, saved)
        except StoreError as error:
            if not self._failing:
                log.error("cannot write to the store, so nothing is taken in", cause=str(error))
            self._failing = True
        else:
            if self._failing:
                log.info("can write to the store again")
            self._failing, self._saved, self._saved_at = False, agents, time.monotonic()

    def _own(self) -> LauncherReport:
        supervisor, mark = self.supervisor, (time.monotonic(), time.process_time())
        if (passed := mark[0] - self._cpu_mark[0]) > 1:
            self._cpu, self._cpu_mark = 100 * (mark[1] - self._cpu_mark[1]) / passed, mark
        return LauncherReport(
            host=socket.gethostname(),
            pid=os.getpid(),
            since=self._since,
            at=time.time(),
            rss=_rss(),
            cpu=round(self._cpu, 1),
            heeded=supervisor.heeded,
            offers=sorted(supervisor.offers),
            problems=[problem[:LONGEST_REASON] for problem in supervisor.problems],
        )

    def _agent(self, member: AgentSupervisor, now: float) -> AgentReport:
        tally, agent, running = self.supervisor.tallies[member.id], member.agent, member.running
        budget = agent.llm.budget if agent.llm else Allowance()
        report = AgentReport(
            state=member.state,
            reason=self._reason(member, now),
            user_id=agent.user_id,
            stopping=member.stopping,
            since=member.since if running else None,
            queue=len(running.worker.tasks) if running else 0,
            turns=tally.turns,
            errors=tally.errors,
            budget_tokens=budget.tokens,
            budget_usd=budget.usd,
        )
        if running and (chat := running.chat):
            return replace(
                report,
                rooms=chat.rooms,
                synced_at=chat.last_sync,
                outbox=chat.outbox,
                outbox_since=chat.outbox_since,
            )
        return report

    def _reason(self, member: AgentSupervisor, now: float) -> str:
        output, chat = self.supervisor.output, member.running and member.running.chat
        complained_at, complaint = output.complaints.get(member.id, (0, ""))
        if member.stopping:
            return f"stopping, with {member.working} running turn(s) to finish"
        if member.state == "failed":
            return output.mask(member.reason)[:LONGEST_REASON]
        if member.state == "starting":
            return complaint[:LONGEST_REASON] if complained_at > member.since else ""
        if chat and now - chat.last_sync > SYNC_STALE_AFTER:
            why = f" ({complaint[:LONGEST_REASON]})" if complained_at > chat.last_sync else ""
            return f"has not synced for {duration(now - chat.last_sync)}{why}"
        if member.id in self.supervisor.shared.fleet.broken:
            return f"on its last good config: {_broken(self.supervisor, member.id)}"
        return ""


def _broken(supervisor: Supervisor, agent_id: str) -> str:
    first, *more = supervisor.shared.fleet.broken[agent_id]
    return str(first)[:LONGEST_REASON] + (f" (and {len(more)} more)" if more else "")


def _rss() -> int:
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    import psutil

    return int(psutil.Process().memory_info().rss)

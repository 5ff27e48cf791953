"""Finds the rollouts that need watching: those in progress, and those that halted recently."""

from collections.abc import Callable, Sequence

from mxfleet.core.rollouts.state import RunState
from mxfleet.core.values.journal import Ended, Started, Turn
from mxfleet.core.values.tool_calls import Status
from mxfleet.dashboard.snapshot import RolloutView
from mxfleet.store import activity
from mxfleet.store.database import Database

RECENT = 24 * 3600  # Seconds since a rollout was asked for.


class RolloutReader:
    """Reads rollouts for each snapshot. A closed turn cannot change, so it is read only once."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._closed: dict[str, RolloutView | None] = {}  # By code.

    async def read(
        self, database: Database, agents: Sequence[str], now: float
    ) -> tuple[RolloutView, ...]:
        """Return the rollouts in progress, then the halted ones, each newest first."""
        views, closed = [], {}
        for code, agent, turn_id, is_open in await activity.codes(database, agents, now - RECENT):
            if code in self._closed:
                view = self._closed[code]
            else:
                turn = await activity.turn_with_runs(database, turn_id, steps=is_open)
                view = self._view(agent, turn, code) if turn else None
            if not is_open:
                closed[code] = view
            views.append(view)
        self._closed = closed
        return tuple(sorted(filter(None, views), key=lambda view: view.state != "running"))

    def _view(self, agent: str, turn: Turn, code: str) -> RolloutView | None:
        started = next((each for each in turn.every(Started) if each.code == code), None)
        if not started or not started.job.rollout:
            return None
        command, total = self._mask(started.job.line), len(started.job.hosts)
        if not (ended := turn.find(Ended, started.place)):
            run = RunState.of(turn, started)
            done = sum(bool(h.last) and h.name not in run.in_progress for h in run.hosts.values())
            progress = f"{done} of {total} ended"
            return RolloutView("running", started.at, agent, command, progress, f"!stop {code}")
        outcome = ended.outcome
        if outcome.status is Status.OK:
            return None
        progress = f"{sum(h.status is Status.OK for h in outcome.hosts)} of {total} succeeded"
        resume = f"!resume {outcome.code}" if outcome.code else ""
        return RolloutView("halted", ended.at, agent, command, progress, resume)

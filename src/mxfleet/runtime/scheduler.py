"""Watches the clock, and turns an agent's schedules into turns."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import NoReturn

import structlog

from mxfleet.core.planning import schedules
from mxfleet.core.planning.schedules import Run
from mxfleet.core.ports import Undeliverable
from mxfleet.core.values.journal import Turn
from mxfleet.runtime.active_turn import patiently
from mxfleet.runtime.worker import Worker
from mxfleet.store.kv import Notes

NOTE = "schedule/"
LONGEST_SLEEP = 5.0  # The clock may be set and the config may change, and neither wakes a sleeper.

# Gives the ID for a room in the config, or raises `Undeliverable`.
Locate = Callable[[str], Awaitable[str]]

log = structlog.get_logger()


async def keep_schedules(worker: Worker, locate: Locate) -> NoReturn:
    notes = Notes(worker.bundle.database, worker.bundle.agent.id)
    kept = await patiently(lambda: notes.under(NOTE))
    marks = {name.removeprefix(NOTE): float(mark) for name, mark in kept.items()}
    while True:
        tick = await patiently(partial(_tick, worker, locate, marks))
        marks = tick.marks
        await asyncio.sleep(min(tick.next_due - worker.bundle.clock(), LONGEST_SLEEP))


async def _tick(worker: Worker, locate: Locate, marks: dict[str, float]) -> schedules.Tick:
    tick = schedules.tick(worker.bundle.agent.schedules, marks, worker.bundle.clock())
    if tick.marks != marks:
        turns = [turn for run in tick.runs if (turn := await _turn(run, worker, locate))]
        changes: dict[str, str | None] = {NOTE + name: None for name in marks}
        changes |= {NOTE + name: repr(mark) for name, mark in tick.marks.items()}
        await worker.submit(turns, changes)
    for run in tick.skipped:
        _log_skipped(run, "it is overdue")
    return tick


async def _turn(run: Run, worker: Worker, locate: Locate) -> Turn | None:
    # Or an outage of the homeserver would end in a burst of all that fell due during it.
    if any(run.repeats(task.turn) and not task.closed for task in worker.tasks.values()):
        _log_skipped(run, "the run before it has not ended")
        return None
    try:
        return run.turn(await locate(run.schedule.room), worker.bundle.clock())
    except Undeliverable as error:
        _log_skipped(run, str(error))
        return None


def _log_skipped(run: Run, why: str) -> None:
    due, schedule = datetime.fromtimestamp(run.due, UTC).isoformat(), run.schedule
    log.warning("skipped a scheduled run", cron=schedule.cron, room=schedule.room, due=due, why=why)

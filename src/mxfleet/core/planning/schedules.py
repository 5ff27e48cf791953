"""Decides which schedules are due.

Each schedule has a mark: the time up to which it has been handled. A run's trigger ID is made from
its schedule and due time, so it runs only once even if the clock passes that time twice.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from zoneinfo import ZoneInfo

from mxfleet.core.text import cron
from mxfleet.core.values import rules
from mxfleet.core.values.agent import Schedule
from mxfleet.core.values.journal import Turn
from mxfleet.core.values.messages import Conversation, Message
from mxfleet.core.values.people import SCHEDULE, Sender

MAX_DELAY = 600.0


@dataclass(frozen=True)
class ScheduledRun:
    """One run of a schedule, and the time when it is due."""

    schedule: Schedule
    due: float

    def turn(self, room: str, now: float) -> Turn:
        """Build the run's turn.

        It counts as sent now, so `ssh.max_age` does not refuse a late run.
        """
        trigger = f"{SCHEDULE}:{key(self.schedule)}:{self.due:.0f}"
        message = Message(trigger, Conversation(room), Sender(SCHEDULE), now, self.schedule.cron)
        values = {"sender": SCHEDULE, "text": "", "args": ""}
        return Turn(message, tuple(rules.fill(action, values) for action in self.schedule.do))

    def repeats(self, turn: Turn) -> bool:
        """Whether the turn is a run of the same schedule."""
        return turn.trigger.id.startswith(f"{SCHEDULE}:{key(self.schedule)}:")


@dataclass
class Tick:
    """The result of checking all schedules at one moment."""

    runs: list[ScheduledRun] = field(default_factory=list)
    # The first run that each schedule missed.
    skipped: list[ScheduledRun] = field(default_factory=list)
    marks: dict[str, float] = field(default_factory=dict)  # All of them, by `key`.
    next_due: float = math.inf


def key(schedule: Schedule) -> str:
    """Return a key made from the schedule's content, so that reordering schedules is harmless."""
    identity = (schedule.cron, schedule.timezone, schedule.room, schedule.do)
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]


def tick(schedules: Iterable[Schedule], marks: Mapping[str, float], now: float) -> Tick:
    """Find the runs that are due or were missed since the marks, and compute new marks."""
    result = Tick()
    for name, schedule in {key(each): each for each in schedules}.items():
        # A mark in the future comes from a wrong clock, and must not disable the schedule.
        mark = min(marks.get(name, now), now)
        first = next(_times(schedule, mark), math.inf)
        if first <= now:
            recent = _times(schedule, max(mark, now - MAX_DELAY))
            latest = max(takewhile(lambda due: due <= now, recent), default=None)
            if latest is not None:
                result.runs.append(ScheduledRun(schedule, latest))
            if latest != first:
                result.skipped.append(ScheduledRun(schedule, first))
            mark, first = now, next(_times(schedule, now), math.inf)
        result.marks[name] = mark
        result.next_due = min(result.next_due, first)
    return result


def _times(schedule: Schedule, after: float) -> Iterator[float]:
    from cronsim import CronSim

    start = datetime.fromtimestamp(after, ZoneInfo(schedule.timezone))
    times = (time.timestamp() for time in CronSim(cron.standard(schedule.cron), start))
    # When daylight saving time repeats an hour, cronsim can return a time in the past.
    return (time for time in times if time > after)

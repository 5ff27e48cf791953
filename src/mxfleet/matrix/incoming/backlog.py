"""Queues each room's events until their data is fetched, so that one room cannot block others.

A room's segments leave in the order in which they arrived. A segment that has to wait is stored
with the sync cursor, and is deleted in the transaction that stores its triggers.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace

from mxfleet.matrix.account.session import note
from mxfleet.matrix.connection import Connection
from mxfleet.matrix.incoming.history import Arrival, Gap
from mxfleet.matrix.incoming.sync import Segment
from mxfleet.matrix.rooms import Room

# Events for each room. Beyond this, we keep only the position to refetch them from.
MAX_HELD = 200


@dataclass(frozen=True)
class Prepared:
    """One room's events, ready to be handled without any request to the homeserver."""

    room: str
    arrivals: list[Arrival]
    state: Room | None  # Also None if no event needs it.
    left: bool  # The state was needed, and showed that we are not in the room.


@dataclass
class _Entry:
    segment: Segment
    place: int
    stored: Segment | None = None  # The version that is in the store.
    prepared: Prepared | None = None


class Backlog:
    """A queue for each room, and a task that runs `prepare` on its segments in turn."""

    def __init__(
        self, connection: Connection, prepare: Callable[[Segment], Awaitable[Prepared]]
    ) -> None:
        self._connection = connection
        self._prepare = prepare
        self._prefix = note(connection.user, "backlog/")
        self._queues: dict[str, list[_Entry]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def load(self) -> None:
        """Load the segments that were still waiting when the agent last stopped."""
        kept = map(json.loads, (await self._connection.notes.under(self._prefix)).values())
        for place, fields in sorted(kept, key=lambda pair: pair[0]):
            arrivals = [Arrival(**arrival) for arrival in fields["arrivals"]]
            segment = Segment(fields["room"], arrivals, Gap(**fields["gap"]), fields["limited"])
            self._queues.setdefault(segment.room, []).append(_Entry(segment, place, stored=segment))

    def __bool__(self) -> bool:
        return bool(self._queues)

    @property
    def held(self) -> list[Arrival]:
        """The events that are still waiting, each room's in order."""
        return [a for queue in self._queues.values() for e in queue for a in e.segment.arrivals]

    def add(self, segment: Segment) -> None:
        """Queue a segment behind the others of its room."""
        queue = self._queues.setdefault(segment.room, [])
        if queue and segment.empty:
            return
        full = sum(len(entry.segment.arrivals) or 1 for entry in queue) >= MAX_HELD
        # While an earlier entry is unprepared, the room's task has not started on the last one.
        if full and any(entry.prepared is None for entry in queue[:-1]):
            gap = replace(queue[-1].segment.gap, start=segment.gap.start)
            queue[-1].segment = replace(segment, gap=gap, limited=True)
        else:
            queue.append(_Entry(segment, queue[-1].place + 1 if queue else 0))

    def drop(self, rooms: Iterable[str]) -> dict[str, str | None]:
        """Forget the rooms that we have left. The caller must commit the returned changes."""
        changes: dict[str, str | None] = {}
        for room in rooms:
            if task := self._tasks.pop(room, None):
                task.cancel()
            changes |= dict.fromkeys(map(self._name, self._queues.pop(room, [])))
        return changes

    async def advance(
        self, tasks: asyncio.TaskGroup, wait: float
    ) -> tuple[list[Prepared], dict[str, str | None]]:
        """Return the prepared segments, and the note changes to commit with them.

        Each room gets `wait` seconds once. After that it is skipped until it is ready.
        """
        started = {
            room: tasks.create_task(self._work(queue))
            for room, queue in self._queues.items()
            if room not in self._tasks or self._tasks[room].done()
        }
        self._tasks |= started
        if started:
            await asyncio.wait(started.values(), timeout=wait)
        ready: list[Prepared] = []
        changes: dict[str, str | None] = {}
        for room, queue in list(self._queues.items()):
            while queue and (prepared := queue[0].prepared):
                ready.append(prepared)
                if (entry := queue.pop(0)).stored:
                    changes[self._name(entry)] = None
            for entry in queue:
                if entry.stored is not entry.segment and not entry.segment.empty:
                    entry.stored = entry.segment
                    kept = [entry.place, entry.segment]
                    changes[self._name(entry)] = json.dumps(kept, default=vars)
            if not queue:
                del self._queues[room], self._tasks[room]
        return ready, changes

    async def _work(self, queue: list[_Entry]) -> None:
        while entry := next((each for each in queue if each.prepared is None), None):
            entry.prepared = await self._prepare(entry.segment)

    def _name(self, entry: _Entry) -> str:
        return f"{self._prefix}{entry.segment.room}/{entry.place}"

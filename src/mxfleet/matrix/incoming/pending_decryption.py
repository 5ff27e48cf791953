"""Events that wait for their key, and those that wait behind them."""

import json
import math
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from mxfleet.matrix.account.session import note
from mxfleet.matrix.connection import Connection, Reading
from mxfleet.matrix.crypto.megolm import Locked
from mxfleet.matrix.fields import text
from mxfleet.matrix.incoming.history import Arrival

HOLD = 3.0  # How long a missing key holds back its sender's later messages in that room.
PATIENCE = 20.0  # How long it is waited for.


@dataclass
class _Entry:
    arrival: Arrival
    place: int
    since: float
    stored: bool = False


class Waiting:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._prefix = note(connection.user, "waiting/")
        self._entries: list[_Entry] = []

    async def load(self) -> None:
        kept = map(json.loads, (await self._connection.notes.under(self._prefix)).values())
        # The clock starts with the first sync: the key may have come while we were down.
        entries = [_Entry(Arrival(*arrival), place, math.inf, True) for place, *arrival in kept]
        self._entries = sorted(entries, key=lambda entry: entry.place)

    def next_look(self) -> float:
        """Seconds until something may be due without any news."""
        return 1.0 if self._entries else math.inf

    @property
    def rooms(self) -> set[str]:
        """The rooms in which something waits."""
        return {entry.arrival.room for entry in self._entries}

    async def advance(
        self,
        arrivals: Iterable[Arrival],
        *,
        more_keys: bool,
        paused: Collection[str] = (),
        deleted: Collection[tuple[str, str]] = (),
    ) -> tuple[list[tuple[Arrival, Reading]], dict[str, str | None]]:
        """What is now read or given up on, in order, and the notes to commit along with it.

        Nothing leaves the `paused` rooms. The `deleted` events, by room and ID, are dropped.
        """
        now = time.monotonic()
        first = self._entries[-1].place + 1 if self._entries else 0
        new = [_Entry(arrival, place, now) for place, arrival in enumerate(arrivals, first)]
        entries, self._entries = self._entries + new, []
        ready: list[tuple[Arrival, Reading]] = []
        changes: dict[str, str | None] = {}
        held = set()
        for entry in entries:
            arrival = entry.arrival
            entry.since = now if more_keys else min(entry.since, now)
            waited, name = now - entry.since, self._prefix + text(arrival.event, "event_id")
            lane = arrival.room, text(arrival.event, "sender")
            if (arrival.room, arrival.id) in deleted:
                if entry.stored:
                    changes[name] = None
                continue
            if lane not in held and arrival.room not in paused:
                reading = await self._connection.read(arrival.room, arrival.event)
                if not isinstance(reading, Locked) or waited >= _patience(reading):
                    ready.append((arrival, reading))
                    if entry.stored:
                        changes[name] = None
                    continue
                if waited < HOLD:
                    held.add(lane)
            if not entry.stored:
                entry.stored = True
                kept = [entry.place, arrival.room, arrival.event, arrival.sent_at]
                changes[name] = json.dumps(kept)
            self._entries.append(entry)
        return ready, changes


def _patience(locked: Locked) -> float:
    # "m.no_olm" is about an earlier attempt, which the sender may since have made good.
    return PATIENCE if text(locked.withheld, "code") in ("", "m.no_olm") else HOLD

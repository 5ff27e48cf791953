"""Holds the events whose room key has not arrived, and the later events of their senders."""

import json
import math
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from mxfleet.matrix.account.session import note
from mxfleet.matrix.connection import Connection
from mxfleet.matrix.crypto.megolm import MissingKey, ReadResult
from mxfleet.matrix.fields import text
from mxfleet.matrix.incoming.history import Arrival

ORDER_TIMEOUT = 3.0  # How long a missing key delays its sender's later messages in that room.
KEY_WAIT_TIMEOUT = 20.0  # How long we wait for a missing key.


@dataclass
class _Entry:
    arrival: Arrival
    place: int
    since: float
    stored: bool = False


class PendingDecryption:
    """A stored queue that decrypts events in order as their keys arrive."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._prefix = note(connection.user, "waiting/")
        self._entries: list[_Entry] = []

    async def load(self) -> None:
        """Load the events that were still waiting when the agent last stopped."""
        kept = map(json.loads, (await self._connection.notes.under(self._prefix)).values())
        # The timeout starts at the first sync, because the key may have been sent while we were
        # down.
        entries = [_Entry(Arrival(*arrival), place, math.inf, True) for place, *arrival in kept]
        self._entries = sorted(entries, key=lambda entry: entry.place)

    def next_check(self) -> float:
        """Return the seconds until `advance` should be called even if nothing arrives."""
        return 1.0 if self._entries else math.inf

    @property
    def rooms(self) -> set[str]:
        """The rooms that have waiting events."""
        return {entry.arrival.room for entry in self._entries}

    async def advance(
        self,
        arrivals: Iterable[Arrival],
        *,
        more_keys: bool,
        paused: Collection[str] = (),
        deleted: Collection[tuple[str, str]] = (),
    ) -> tuple[list[tuple[Arrival, ReadResult]], dict[str, str | None]]:
        """Return the events that were decrypted or timed out, in order, and the changes to commit.

        Events in `paused` rooms stay queued. The `deleted` events, by room and ID, are dropped.
        """
        now = time.monotonic()
        first = self._entries[-1].place + 1 if self._entries else 0
        new = [_Entry(arrival, place, now) for place, arrival in enumerate(arrivals, first)]
        entries, self._entries = self._entries + new, []
        ready: list[tuple[Arrival, ReadResult]] = []
        changes: dict[str, str | None] = {}
        held = set()
        for entry in entries:
            arrival = entry.arrival
            entry.since = now if more_keys else min(entry.since, now)
            waited, name = now - entry.since, self._prefix + arrival.id
            lane = arrival.room, arrival.sender
            done = (arrival.room, arrival.id) in deleted
            if not done and lane not in held and arrival.room not in paused:
                reading = await self._connection.read(arrival.room, arrival.event)
                if done := not isinstance(reading, MissingKey) or waited >= _key_timeout(reading):
                    ready.append((arrival, reading))
                elif waited < ORDER_TIMEOUT:
                    held.add(lane)
            if done:
                if entry.stored:
                    changes[name] = None
                continue
            if not entry.stored:
                entry.stored = True
                kept = [entry.place, arrival.room, arrival.event, arrival.sent_at]
                changes[name] = json.dumps(kept)
            self._entries.append(entry)
        return ready, changes


def _key_timeout(locked: MissingKey) -> float:
    # "m.no_olm" refers to an earlier attempt. The sender may have succeeded since.
    return KEY_WAIT_TIMEOUT if text(locked.withheld, "code") in ("", "m.no_olm") else ORDER_TIMEOUT

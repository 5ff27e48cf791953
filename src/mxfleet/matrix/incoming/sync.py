"""Turns `/sync` responses into batches, after applying their keys and room state.

This module writes no notes. A batch lists the changes, and the caller commits them together with
the events. Until then, a restart fetches the same batch again.
"""

import json
import time
from dataclasses import dataclass, field

import structlog

from mxfleet.matrix.account.session import note
from mxfleet.matrix.api import Refused, Unavailable, blocked_account_error, path
from mxfleet.matrix.connection import Connection
from mxfleet.matrix.fields import Json, mapping, mappings, text, texts
from mxfleet.matrix.incoming.history import Arrival, Gap, arrivals_of, fetch_gap, membership_of

log = structlog.get_logger()

POLL = 20.0
GRACE = 8.0
MAX_SYNC_TIMEOUT = 300.0
PAGE = 100


@dataclass(frozen=True)
class Segment:
    """One room's events from one sync."""

    room: str
    arrivals: list[Arrival] = field(default_factory=list)
    # Between the previous sync and `arrivals`.
    gap: Gap = field(default_factory=lambda: Gap(""))
    limited: bool = False  # Whether the gap may hold events.

    @property
    def empty(self) -> bool:
        """Whether there is nothing to handle or to fetch."""
        return not (self.arrivals or self.limited)

    async def complete(self, connection: Connection) -> list[Arrival]:
        """Return all its events in order. Fetching those in the gap may take a long time."""
        arrivals = self.arrivals
        if self.limited:
            arrivals = await fetch_gap(connection, self.room, self.gap, arrivals)
        return list({arrival.id: arrival for arrival in arrivals}.values())


@dataclass
class Batch:
    """The result of one sync."""

    segments: list[Segment] = field(default_factory=list)
    invites: dict[str, str] = field(default_factory=dict)  # Room to inviter.
    settled: list[str] = field(default_factory=list)  # Rooms newly joined, or left.
    changes: dict[str, str | None] = field(default_factory=dict)  # Empty if nothing happened.
    to_device: list[Json] = field(default_factory=list)
    more_keys: bool = False  # The server had more to-device events than it sent.


def _filter(user: str) -> str:
    nothing = {"not_types": ["*"]}
    room = {
        "ephemeral": nothing,
        "account_data": nothing,
        "timeline": {"limit": PAGE, "not_senders": [user]},
    }
    wanted = {"presence": nothing, "account_data": nothing, "room": room}
    return json.dumps(wanted, separators=(",", ":"))


class Sync:
    """Polls `/sync`, and tracks the cursor and the joined rooms."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._api = connection.api
        self._user = connection.user
        self._filter = _filter(connection.user)
        self._cursor = ""
        self._attempts = 1  # Attempts since the last successful sync. Starting up counts as one.
        self.joined: set[str] = set()
        self._last_seen: dict[str, str] = {}  # The ID of each room's latest event.

    async def load(self) -> None:
        """Load the stored cursor, joined rooms and last event IDs."""
        notes = self._connection.notes
        self._cursor = await notes.get(note(self._user, "cursor")) or ""
        self.joined = set(await notes.by_suffix(note(self._user, "joined/")))
        self._last_seen = await notes.by_suffix(note(self._user, "last_seen/"))

    @property
    def started(self) -> bool:
        """Whether there is a cursor from an earlier sync."""
        return bool(self._cursor)

    async def poll(self, wait: float = POLL) -> Batch:
        """Return the next batch. It makes no request about any single room."""
        answer = await self._api.retry_until_answered(lambda: self._ask(min(wait, POLL)))
        now, since, connection = time.time(), self._cursor, self._connection
        devices = mapping(answer, "device_lists")
        changed = texts(devices, "changed") + texts(devices, "left")
        connection.key_cache.forget(changed if since else None)
        to_device = mappings(answer, "to_device", "events")
        if connection.encryption:
            await connection.encryption.take(answer)

        batch = Batch(to_device=to_device, more_keys=len(to_device) >= PAGE)
        joined = mapping(answer, "rooms", "join")
        for room, update in joined.items():
            self._take_state(room, update)
        gone = set(mapping(answer, "rooms", "leave")) | (set() if since else self.joined)
        for room in gone - set(joined):
            self._leave(room, batch)
        for room, update in mapping(answer, "rooms", "invite").items():
            self._leave(room, batch)
            for event in mappings(update, "invite_state", "events"):
                if membership_of(self._user, event) == "invite":
                    batch.invites[room] = text(event, "sender")
        cursor = text(answer, "next_batch")
        for room, update in joined.items():
            timeline = mapping(update, "timeline")
            arrivals = arrivals_of(room, mappings(timeline, "events"), now)
            # Without a cursor we cannot know what was already answered, so history is ignored.
            if since and room in self.joined:
                start = text(timeline, "prev_batch") or cursor
                gap = Gap(start, since, self._last_seen.get(room, ""))
                segment = Segment(room, arrivals, gap, bool(timeline.get("limited")))
                ids = [arrival.id for arrival in arrivals]
                # Some servers treat a token that they cannot read as an initial sync.
                if gap.last_seen in ids:
                    segment = Segment(room, arrivals[ids.index(gap.last_seen) + 1 :], gap)
                batch.segments += [] if segment.empty else [segment]
            elif since:
                batch.segments.append(Segment(room, arrivals[-1:], Gap(cursor), limited=True))
            if arrivals:
                self._last_seen[room] = arrivals[-1].id
                batch.changes[note(self._user, f"last_seen/{room}")] = arrivals[-1].id
            if room not in self.joined:
                self.joined.add(room)
                batch.settled.append(room)
                batch.changes[note(self._user, f"joined/{room}")] = "yes"

        self._cursor = cursor
        if batch.segments or batch.invites or batch.settled or to_device or not since:
            batch.changes[note(self._user, "cursor")] = cursor
        return batch

    async def _ask(self, wait: float) -> Json:
        if self._connection.encryption:
            await self._connection.encryption.announce()
        # After a start or an outage the response may be large, so allow more time and do not
        # long-poll.
        attempts, self._attempts = self._attempts, self._attempts + 1
        query = {"filter": self._filter, "timeout": str(0 if attempts else round(wait * 1000))}
        if self._cursor:
            query["since"] = self._cursor
        timeout = min(attempts * POLL, MAX_SYNC_TIMEOUT) if attempts else wait + GRACE
        try:
            answer = await self._api.once("GET", path("sync"), query=query, timeout=timeout)
        except Refused as error:
            if error.status in (401, 403):
                raise blocked_account_error(error) from None
            if error.status == 400 and self._cursor:
                log.error("the homeserver no longer knows our place: starting over", why=str(error))
                self._cursor = ""
            raise Unavailable(str(error)) from None
        if not text(answer, "next_batch"):
            raise Unavailable("the answer is not a sync")
        self._attempts = 0
        return mapping(answer)

    def _take_state(self, room: str, update: Json) -> None:
        events = mappings(update, "state", "events") + mappings(update, "timeline", "events")
        state = [event for event in events if "state_key" in event]
        if room not in self.joined or mapping(update, "timeline").get("limited"):
            self._connection.rooms.forget(room)
        self._connection.rooms.apply(room, state)
        # We are not notified of device changes while we share no room with the user.
        members = (event for event in state if event.get("type") == "m.room.member")
        self._connection.key_cache.forget(text(event, "state_key") for event in members)

    def _leave(self, room: str, batch: Batch) -> None:
        self.joined.discard(room)
        self._connection.rooms.forget(room)
        batch.settled.append(room)
        batch.changes[note(self._user, f"joined/{room}")] = None
        self._last_seen.pop(room, None)
        batch.changes[note(self._user, f"last_seen/{room}")] = None

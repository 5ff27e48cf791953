"""Turns `/sync` into batches, whose keys and room state are already taken in.

Nothing is written to the notes here: a batch names the changes, which its reader commits together
with the events. Until then, a restart fetches the same batch again.
"""

import json
import time
from dataclasses import dataclass, field

import structlog

from mxfleet.matrix.account.session import note
from mxfleet.matrix.api import Refused, Unavailable, barred, path
from mxfleet.matrix.connection import Connection
from mxfleet.matrix.fields import Json, mapping, mappings, text, texts
from mxfleet.matrix.incoming.history import Arrival, Gap, arrivals_of, fetch_gap, membership_of

log = structlog.get_logger()

POLL = 20.0
GRACE = 8.0
LONGEST_CATCH_UP = 300.0
PAGE = 100


@dataclass(frozen=True)
class Segment:
    """What one sync says has happened in one room."""

    room: str
    arrivals: list[Arrival] = field(default_factory=list)
    gap: Gap = field(default_factory=lambda: Gap(""))  # From the sync before, up to `arrivals`.
    limited: bool = False  # Whether the gap may hold events.

    @property
    def empty(self) -> bool:
        return not (self.arrivals or self.limited)

    async def complete(self, connection: Connection) -> list[Arrival]:
        """All its events in order, with those of the gap, for which it may have to wait long."""
        arrivals = self.arrivals
        if self.limited:
            arrivals = await fetch_gap(connection, self.room, self.gap, arrivals)
        return list({arrival.id: arrival for arrival in arrivals}.values())


@dataclass
class Batch:
    segments: list[Segment] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)  # Filled in by `Sync.next` alone.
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
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._api = connection.api
        self._user = connection.user
        self._filter = _filter(connection.user)
        self._cursor = ""
        self._misses = 1  # Syncs tried since the last one that worked; a start counts as one.
        self.joined: set[str] = set()
        self._last_seen: dict[str, str] = {}  # The ID of each room's latest event.

    async def load(self) -> None:
        notes, prefix = self._connection.notes, note(self._user, "joined/")
        self._cursor = await notes.get(note(self._user, "cursor")) or ""
        self.joined = {name.removeprefix(prefix) for name in await notes.under(prefix)}
        prefix = note(self._user, "last_seen/")
        kept = await notes.under(prefix)
        self._last_seen = {name.removeprefix(prefix): event for name, event in kept.items()}

    @property
    def started(self) -> bool:
        return bool(self._cursor)

    async def next(self, wait: float = POLL) -> Batch:
        """The next batch with its gaps fetched, if rooms may wait for each other."""
        batch = await self.poll(wait)
        for segment in batch.segments:
            batch.arrivals += await segment.complete(self._connection)
        return batch

    async def poll(self, wait: float = POLL) -> Batch:
        """The next batch, without a request about any one room."""
        answer = await self._api.retry_until_answered(lambda: self._ask(min(wait, POLL)))
        now, since, connection = time.time(), self._cursor, self._connection
        devices = mapping(answer, "device_lists")
        changed = texts(devices, "changed") + texts(devices, "left")
        connection.directory.forget(changed if since else None)
        to_device = mappings(answer, "to_device", "events")
        if connection.encryption:
            await connection.encryption.take(answer)

        batch = Batch(to_device=to_device, more_keys=len(to_device) >= PAGE)
        joined = mapping(answer, "rooms", "join")
        for room, news in joined.items():
            self._take_state(room, news)
        gone = set(mapping(answer, "rooms", "leave")) | (set() if since else self.joined)
        for room in gone - set(joined):
            self._leave(room, batch)
        for room, news in mapping(answer, "rooms", "invite").items():
            self._leave(room, batch)
            for event in mappings(news, "invite_state", "events"):
                if membership_of(self._user, event) == "invite":
                    batch.invites[room] = text(event, "sender")
        cursor = text(answer, "next_batch")
        for room, news in joined.items():
            timeline = mapping(news, "timeline")
            arrivals = arrivals_of(room, mappings(timeline, "events"), now)
            # With no cursor, nothing tells what was answered before: history is left alone.
            if since and room in self.joined:
                start = text(timeline, "prev_batch") or cursor
                gap = Gap(start, since, self._last_seen.get(room, ""))
                segment = Segment(room, arrivals, gap, bool(timeline.get("limited")))
                ids = [arrival.id for arrival in arrivals]
                # Some servers answer a token that they cannot read as they would a first sync.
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
        # After a start or an outage there may be much to gather, and nothing to wait for.
        misses, self._misses = self._misses, self._misses + 1
        query = {
            "filter": self._filter,
            "timeout": str(0 if misses else round(wait * 1000)),
        }
        if self._cursor:
            query["since"] = self._cursor
        timeout = min(misses * POLL, LONGEST_CATCH_UP) if misses else wait + GRACE
        try:
            answer = await self._api.once("GET", path("sync"), query=query, timeout=timeout)
        except Refused as error:
            if error.status in (401, 403):
                raise barred(error) from None
            if error.status == 400 and self._cursor:
                log.error("the homeserver no longer knows our place: starting over", why=str(error))
                self._cursor = ""
            raise Unavailable(str(error)) from None
        if not text(answer, "next_batch"):
            raise Unavailable("the answer is not a sync")
        self._misses = 0
        return mapping(answer)

    def _take_state(self, room: str, news: Json) -> None:
        events = mappings(news, "state", "events") + mappings(news, "timeline", "events")
        state = [event for event in events if "state_key" in event]
        if room not in self.joined or mapping(news, "timeline").get("limited"):
            self._connection.rooms.forget(room)
        self._connection.rooms.apply(room, state)
        # Changes to the devices of someone with whom we shared no room were not announced.
        members = (event for event in state if event.get("type") == "m.room.member")
        self._connection.directory.forget(text(event, "state_key") for event in members)

    def _leave(self, room: str, batch: Batch) -> None:
        self.joined.discard(room)
        self._connection.rooms.forget(room)
        batch.settled.append(room)
        batch.changes[note(self._user, f"joined/{room}")] = None
        self._last_seen.pop(room, None)
        batch.changes[note(self._user, f"last_seen/{room}")] = None

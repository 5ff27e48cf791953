"""Turns `/sync` into batches with no gap, whose keys and room state are already taken in.

Nothing is written to the notes here: a batch names the changes, which its reader commits together
with the events. Until then, a restart fetches the same batch again.
"""

import json
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import partial

import structlog

from mxfleet.matrix.api import Refused, Unavailable, barred, path
from mxfleet.matrix.connection import Connection
from mxfleet.matrix.fields import Json, mapping, mappings, number, text, texts
from mxfleet.matrix.session import note

log = structlog.get_logger()

POLL = 20.0
GRACE = 8.0
LONGEST_CATCH_UP = 300.0
PAGE = 100
LONGEST_SEARCH_FOR_INVITE = 10_000  # Events.


@dataclass(frozen=True)
class Arrival:
    room: str
    event: Json
    sent_at: float  # On our own clock.


@dataclass
class Batch:
    arrivals: list[Arrival] = field(default_factory=list)
    invites: dict[str, str] = field(default_factory=dict)  # Room to inviter.
    settled: list[str] = field(default_factory=list)  # Rooms newly joined, or left.
    changes: dict[str, str | None] = field(default_factory=dict)  # Empty if nothing happened.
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


def _arrivals(room: str, events: list[Json], now: float) -> list[Arrival]:
    def sent_at(event: Json) -> float:
        age = number(event, "unsigned", "age")
        if age is None:
            return min(now, (number(event, "origin_server_ts") or 0) / 1000)
        return now - max(age, 0) / 1000

    return [Arrival(room, event, sent_at(event)) for event in events if text(event, "event_id")]


class Sync:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._api = connection.api
        self._user = connection.user
        self._filter = _filter(connection.user)
        self._cursor = ""
        self._misses = 1  # Syncs tried since the last one that worked; a start counts as one.
        self.joined: set[str] = set()

    async def load(self) -> None:
        notes, prefix = self._connection.notes, note(self._user, "joined/")
        self._cursor = await notes.get(note(self._user, "cursor")) or ""
        self.joined = {name.removeprefix(prefix) for name in await notes.under(prefix)}

    @property
    def started(self) -> bool:
        return bool(self._cursor)

    async def next(self, wait: float = POLL) -> Batch:
        answer = await self._api.patiently(lambda: self._ask(min(wait, POLL)))
        now, since, connection = time.time(), self._cursor, self._connection
        devices = mapping(answer, "device_lists")
        changed = texts(devices, "changed") + texts(devices, "left")
        connection.directory.forget(changed if since else None)
        to_device = mappings(answer, "to_device", "events")
        if connection.encryption:
            await connection.encryption.take(answer)

        batch = Batch(more_keys=len(to_device) >= PAGE)
        joined = mapping(answer, "rooms", "join")
        for room, news in joined.items():
            self._take_state(room, news)
        gone = set(mapping(answer, "rooms", "leave")) | (set() if since else self.joined)
        for room in gone - set(joined):
            self._leave(room, batch)
        for room, news in mapping(answer, "rooms", "invite").items():
            self._leave(room, batch)
            for event in mappings(news, "invite_state", "events"):
                if self._membership(event) == "invite":
                    batch.invites[room] = text(event, "sender")
        cursor = text(answer, "next_batch")
        for room, news in joined.items():
            # With no cursor, nothing tells what was answered before: history is left alone.
            if since and room in self.joined:
                batch.arrivals += await self._since(since, room, mapping(news, "timeline"), now)
            elif since:
                batch.arrivals += await self._since_invite(room, cursor)
            if room not in self.joined:
                self.joined.add(room)
                batch.settled.append(room)
                batch.changes[note(self._user, f"joined/{room}")] = "yes"

        self._cursor = cursor
        if batch.arrivals or batch.invites or batch.settled or to_device or not since:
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

    def _membership(self, event: Json) -> str:
        ours = (event.get("type"), event.get("state_key")) == ("m.room.member", self._user)
        return text(event, "content", "membership") if ours else ""

    async def _since(self, since: str, room: str, timeline: Json, now: float) -> list[Arrival]:
        gap = []
        if timeline.get("limited") and (start := text(timeline, "prev_batch")):
            gap = [arrival async for arrival in self._backwards(room, start, to=since)]
        found = gap[::-1] + _arrivals(room, mappings(timeline, "events"), now)
        return list({arrival.event["event_id"]: arrival for arrival in found}.values())

    async def _since_invite(self, room: str, start: str) -> list[Arrival]:
        """What follows our invite, or our join if we came without one."""
        found: list[Arrival] = []
        after_join = None
        async for arrival in self._backwards(room, start):
            membership = self._membership(arrival.event)
            before = text(arrival.event, "unsigned", "prev_content", "membership")
            if membership == "invite":
                return found[::-1]
            if membership == "join" and before != "join":
                after_join = len(found)
            elif membership not in ("", "join"):
                break
            if after_join is not None and len(found) - after_join > LONGEST_SEARCH_FOR_INVITE:
                break
            found.append(arrival)
        return found[: after_join or 0][::-1]

    async def _backwards(self, room: str, start: str, **until: str) -> AsyncIterator[Arrival]:
        while start:
            query = {"dir": "b", "from": start, "limit": str(PAGE), **until}
            try:
                page = await self._api.patiently(partial(self._page, room, query))
            except Refused as error:
                log.warning("cannot read what was missed in a room", room=room, why=str(error))
                return
            for arrival in _arrivals(room, mappings(page, "chunk"), time.time()):
                yield arrival
            start = "" if text(page, "end") == start else text(page, "end")

    async def _page(self, room: str, query: dict[str, str]) -> object:
        page = await self._api.once("GET", path("rooms", room, "messages"), query=query)
        if not (isinstance(page, dict) and "chunk" in page):
            raise Unavailable("the answer is not a page of messages")  # It would end the gap.
        return page

"""Fetches the room events that a sync omitted."""

import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import partial

import structlog

from mxfleet.matrix.api import Refused, Unavailable, path
from mxfleet.matrix.connection import Connection
from mxfleet.matrix.fields import Json, mappings, number, text
from mxfleet.matrix.retry import retry_for_room

log = structlog.get_logger()

PAGE = 100
MAX_PAGES = 2_000  # A server could return pages forever.
MAX_INVITE_SEARCH = 10_000  # Events.


@dataclass(frozen=True)
class Arrival:
    """An event as it was received from the homeserver."""

    room: str
    event: Json
    sent_at: float  # On our own clock.

    @property
    def id(self) -> str:
        """The event's ID."""
        return text(self.event, "event_id")

    @property
    def sender(self) -> str:
        """The ID of the user who sent the event."""
        return text(self.event, "sender")


@dataclass(frozen=True)
class Gap:
    """A part of a room's history, which is read backwards from the token `start`."""

    start: str
    since: str = ""  # The sync token where it ends. If empty, it ends at our invite.
    last_seen: str = ""  # The ID of the event before it, if that is known.


def arrivals_of(room: str, events: list[Json], now: float) -> list[Arrival]:
    """Wrap the events that have an ID. Their time comes from their age, not the server's clock."""

    def sent_at(event: Json) -> float:
        age = number(event, "unsigned", "age")
        if age is None:
            return min(now, (number(event, "origin_server_ts") or 0) / 1000)
        return now - max(age, 0) / 1000

    return [Arrival(room, event, sent_at(event)) for event in events if text(event, "event_id")]


def membership_of(user: str, event: Json) -> str:
    """Return the membership that the event sets for `user`, or an empty string."""
    theirs = (event.get("type"), event.get("state_key")) == ("m.room.member", user)
    return text(event, "content", "membership") if theirs else ""


async def fetch_gap(
    connection: Connection, room: str, gap: Gap, newer: Sequence[Arrival]
) -> list[Arrival]:
    """Return the gap's events, oldest first, followed by the `newer` ones from the sync.

    It retries until the homeserver returns or refuses them.
    """
    if not gap.since:
        return await _since_invite(connection, room, gap.start, newer)
    # Some servers ignore `to`, so we also stop at a known event. Any event from before the gap
    # counts, because the last one that we saw may have been purged or hidden.
    before: list[Arrival] = await anext(_pages(connection, room, gap.since), [])
    old = {gap.last_seen, *(arrival.id for arrival in before)}
    found = []
    async for arrival in _backwards(connection, room, gap.start, to=gap.since):
        if arrival.id in old or membership_of(connection.user, arrival.event) == "invite":
            break
        found.append(arrival)
    return [*found[::-1], *newer]


async def _since_invite(
    connection: Connection, room: str, start: str, newer: Sequence[Arrival]
) -> list[Arrival]:
    """Return the events after our invite, or after our join if there was no invite."""
    found: list[Arrival] = []
    after_join = None
    async for arrival in _backwards(connection, room, start, newer):
        membership = membership_of(connection.user, arrival.event)
        before = text(arrival.event, "unsigned", "prev_content", "membership")
        if membership == "invite":
            return found[::-1]
        if membership == "join" and before != "join":
            after_join = len(found)
        elif membership not in ("", "join"):
            break
        if after_join is not None and len(found) - after_join > MAX_INVITE_SEARCH:
            break
        found.append(arrival)
    return found[: after_join or 0][::-1]


async def _backwards(
    connection: Connection, room: str, start: str, newer: Sequence[Arrival] = (), **until: str
) -> AsyncIterator[Arrival]:
    """Yield the events of `newer` that the first page omits, then events backwards from `start`.

    On Tuwunel and Continuwuity a sync token can be the position of its newest event, and
    `/messages` then begins with the event before it.
    """
    async for page in _pages(connection, room, start, **until):
        listed = {arrival.id for arrival in page}
        for arrival in (*(each for each in reversed(newer) if each.id not in listed), *page):
            yield arrival
        newer = ()


async def _pages(
    connection: Connection, room: str, start: str, **until: str
) -> AsyncIterator[list[Arrival]]:
    for _ in range(MAX_PAGES):
        query = {"dir": "b", "from": start, "limit": str(PAGE), **until}
        try:
            page = await retry_for_room(partial(_page, connection, room, query), room, "history")
        except Refused as error:
            log.warning("cannot read what was missed in a room", room=room, why=str(error))
            return
        if arrivals := arrivals_of(room, mappings(page, "chunk"), time.time()):
            yield arrivals
        if text(page, "end") in ("", start):
            return
        start = text(page, "end")
    log.warning("skipped the oldest of what was missed in a room", room=room, pages=MAX_PAGES)


async def _page(connection: Connection, room: str, query: dict[str, str]) -> Json:
    page = await connection.api.once("GET", path("rooms", room, "messages"), query=query)
    chunk = page.get("chunk") if isinstance(page, dict) else None
    if not isinstance(chunk, list) or (chunk and not any(text(e, "event_id") for e in chunk)):
        # Accepting it would end the gap.
        raise Unavailable("the answer is not a page of messages")
    return dict(page)

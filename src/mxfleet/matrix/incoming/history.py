"""Fetches the events of a room that a sync left out."""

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
MOST_PAGES = 2_000  # A server could hand out pages for ever.
LONGEST_SEARCH_FOR_INVITE = 10_000  # Events.


@dataclass(frozen=True)
class Arrival:
    """An event as the homeserver gave it."""

    room: str
    event: Json
    sent_at: float  # On our own clock.

    @property
    def id(self) -> str:
        return text(self.event, "event_id")


@dataclass(frozen=True)
class Gap:
    """A part of a room's history, which is read backwards from the token `start`."""

    start: str
    since: str = ""  # The sync token where it ends. Without one, it ends at our invite.
    last_seen: str = ""  # The ID of the event before it, if that is known.


def arrivals_of(room: str, events: list[Json], now: float) -> list[Arrival]:
    """The events that have an ID, dated by their age so that the server's clock does not matter."""

    def sent_at(event: Json) -> float:
        age = number(event, "unsigned", "age")
        if age is None:
            return min(now, (number(event, "origin_server_ts") or 0) / 1000)
        return now - max(age, 0) / 1000

    return [Arrival(room, event, sent_at(event)) for event in events if text(event, "event_id")]


def membership_of(user: str, event: Json) -> str:
    """The membership that the event gives to `user`, if it gives one."""
    theirs = (event.get("type"), event.get("state_key")) == ("m.room.member", user)
    return text(event, "content", "membership") if theirs else ""


async def fetch_gap(
    connection: Connection, room: str, gap: Gap, newer: Sequence[Arrival]
) -> list[Arrival]:
    """The gap's events, oldest first, and then the `newer` ones that the sync gave.

    It waits until the homeserver gives or refuses them.
    """
    if not gap.since:
        return await _since_invite(connection, room, gap.start, newer)
    # Some servers page straight past `to`, so the gap is ended by an event as well. Any from before
    # it will do, since the last that we saw may have been purged or hidden.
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
    """What follows our invite, or our join if we came without one."""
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
        if after_join is not None and len(found) - after_join > LONGEST_SEARCH_FOR_INVITE:
            break
        found.append(arrival)
    return found[: after_join or 0][::-1]


async def _backwards(
    connection: Connection, room: str, start: str, newer: Sequence[Arrival] = (), **until: str
) -> AsyncIterator[Arrival]:
    """Events from `start` back, after those of `newer` that the first page leaves out.

    On Tuwunel and Continuwuity a sync's token can be the position of its newest event, and
    `/messages` then begins with the one before.
    """
    async for page in _pages(connection, room, start, **until):
        listed = {arrival.id for arrival in page}
        for arrival in (*(each for each in reversed(newer) if each.id not in listed), *page):
            yield arrival
        newer = ()


async def _pages(
    connection: Connection, room: str, start: str, **until: str
) -> AsyncIterator[list[Arrival]]:
    for _ in range(MOST_PAGES):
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
    log.warning("skipped the oldest of what was missed in a room", room=room, pages=MOST_PAGES)


async def _page(connection: Connection, room: str, query: dict[str, str]) -> Json:
    page = await connection.api.once("GET", path("rooms", room, "messages"), query=query)
    chunk = page.get("chunk") if isinstance(page, dict) else None
    if not isinstance(chunk, list) or (chunk and not any(text(e, "event_id") for e in chunk)):
        raise Unavailable("the answer is not a page of messages")  # It would end the gap.
    return dict(page)

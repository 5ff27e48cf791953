"""The aliases in an agent's config. Only the directory is believed: any room can claim any name."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from mxfleet.core.values.agent import Agent
from mxfleet.matrix.account.session import note
from mxfleet.matrix.api import Refused, Unavailable, path
from mxfleet.matrix.connection import Connection
from mxfleet.matrix.fields import text

log = structlog.get_logger()

TIMEOUT = 3.0


def aliases_of(agent: Agent) -> frozenset[str]:
    rooms = [
        *agent.access.rooms,
        *agent.access.mention_only,
        *agent.ssh.rooms,
        *(room for tool in agent.tools for room in tool.rooms),
        *(schedule.room for schedule in agent.schedules),
        *(webhook.room for webhook in agent.webhooks),
        agent.audit_room,
    ]
    return frozenset(room for room in rooms if room.startswith("#"))


class Aliases:
    def __init__(self, connection: Connection, agent: Callable[[], Agent]) -> None:
        self._connection = connection
        self._agent = agent
        self._prefix = note(connection.user, "alias/")
        self._rooms: dict[str, str] = {}
        self._asked: dict[str, float] = {}
        self._refreshing = asyncio.Lock()  # An answer that is on its way is waited for.

    async def load(self) -> None:
        kept = await self._connection.notes.under(self._prefix)
        self._rooms = {name.removeprefix(self._prefix): room for name, room in kept.items()}
        await self.refresh()

    def names(self, room: str) -> frozenset[str]:
        leading_there = {alias for alias, target in self._rooms.items() if target == room}
        return frozenset({room, *(leading_there and leading_there & aliases_of(self._agent()))})

    async def refresh(self, *, older_than: float = 0) -> None:
        now = time.monotonic()
        async with self._refreshing:
            due = [
                alias
                for alias in aliases_of(self._agent())
                if alias not in self._asked or now - self._asked[alias] >= older_than
            ]
            await asyncio.gather(*map(self.resolve, due))

    async def resolve(self, alias: str) -> str | None:
        known = room = self._rooms.get(alias)
        configured = alias in aliases_of(self._agent())
        first = alias not in self._asked
        if configured:
            self._asked[alias] = time.monotonic()
        with suppress(Unavailable):
            try:
                where = path("directory", "room", alias)
                answer = await self._connection.api.once("GET", where, timeout=TIMEOUT)
                room = text(answer, "room_id") or known
            except Refused as error:
                room = None if error.code == "M_NOT_FOUND" else known
        if configured and room is None and (first or known):
            log.warning("an alias in the config leads to no room", alias=alias)
        if configured and room != known:
            if room:
                self._rooms[alias] = room
            else:
                self._rooms.pop(alias, None)
            await self._connection.notes.change({self._prefix + alias: room})
        return room

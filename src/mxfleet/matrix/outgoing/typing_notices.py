"""Shows that the agent is typing while any slow work goes on in a room.

Typing is no event and does not count against Synapse's message rate, so it bypasses the outbox.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from mxfleet.matrix.api import AccountError, Refused, Unavailable, path
from mxfleet.matrix.connection import Connection

SLOW = 0.7
RENEWAL = 20.0
TIMEOUT = 2.0


@dataclass
class _Work:
    blocks: int = 0
    done: asyncio.Event = field(default_factory=asyncio.Event)


class Typing:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._work: dict[str, _Work] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def during(self, room: str) -> AsyncIterator[None]:
        if room not in self._work:
            self._work[room] = _Work()
            # A timer, so that quick work costs neither a task nor a request.
            self._timers[room] = asyncio.get_running_loop().call_later(SLOW, self._start, room)
        work = self._work[room]
        work.blocks += 1
        try:
            yield
        finally:
            work.blocks -= 1
            if not work.blocks:
                work.done.set()
                self._timers.pop(room).cancel()
                del self._work[room]

    async def close(self) -> None:
        for room, work in self._work.items():
            self._timers[room].cancel()
            work.done.set()
        if self._tasks:
            _, late = await asyncio.wait(self._tasks, timeout=0.5)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    def _start(self, room: str) -> None:
        task = asyncio.create_task(self._show(room, self._work[room].done))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _show(self, room: str, done: asyncio.Event) -> None:
        while not done.is_set():
            await self._tell(room, typing=True)
            with suppress(TimeoutError):
                async with asyncio.timeout(RENEWAL):
                    await done.wait()
        await self._tell(room, typing=False)

    async def _tell(self, room: str, *, typing: bool) -> None:
        where = path("rooms", room, "typing", self._connection.user)
        body = {"typing": True, "timeout": 30_000} if typing else {"typing": False}
        with suppress(Unavailable, Refused, AccountError):
            await self._connection.api.once("PUT", where, body, timeout=TIMEOUT)

"""Shows that the agent is typing while it does slow work in a room.

Typing notices do not count against Synapse's message rate, so they bypass the outbox.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from mxfleet.concurrency import wait_for
from mxfleet.matrix.api import AccountError, Refused, Unavailable, path
from mxfleet.matrix.connection import Connection

START_DELAY = 0.7
RENEW_INTERVAL = 20.0
TIMEOUT = 2.0


@dataclass
class _Work:
    timer: asyncio.TimerHandle
    blocks: int = 0
    done: asyncio.Event = field(default_factory=asyncio.Event)


class Typing:
    """Sends one typing notice for each room, however many turns run there."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._work: dict[str, _Work] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def during(self, room: str) -> AsyncIterator[None]:
        """Show the notice while the block runs, unless it finishes quickly."""
        if room not in self._work:
            # Use a timer, so that quick work needs neither a task nor a request.
            timer = asyncio.get_running_loop().call_later(START_DELAY, self._start, room)
            self._work[room] = _Work(timer)
        work = self._work[room]
        work.blocks += 1
        try:
            yield
        finally:
            work.blocks -= 1
            if not work.blocks:
                work.done.set()
                work.timer.cancel()
                del self._work[room]

    async def close(self) -> None:
        """Clear all notices, and wait briefly for those requests."""
        for work in self._work.values():
            work.timer.cancel()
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
            await self._send_notice(room, typing=True)
            await wait_for(done, RENEW_INTERVAL)
        await self._send_notice(room, typing=False)

    async def _send_notice(self, room: str, *, typing: bool) -> None:
        where = path("rooms", room, "typing", self._connection.user)
        body = {"typing": True, "timeout": 30_000} if typing else {"typing": False}
        with suppress(Unavailable, Refused, AccountError):
            await self._connection.api.once("PUT", where, body, timeout=TIMEOUT)

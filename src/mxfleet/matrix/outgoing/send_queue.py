"""Decides which of an account's queued posts is sent next, and when.

The queue has no task. Each caller waits for its turn and makes its own request, so errors and
cancellation stay with the caller. No operation gets slower as the queue grows.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from mxfleet.core.values.messages import Conversation, Priority
from mxfleet.matrix.api import RateLimited, TokenRenewed
from mxfleet.matrix.outgoing.pace import DEFAULT_INTERVAL, Pace

T = TypeVar("T")

SLOW_REQUEST = 1.0  # Minimum seconds before other rooms stop waiting for a request.


@dataclass(eq=False)
class _Lane:
    """A room's posts of one priority. It sends one event at a time, and its threads take turns."""

    room: str
    priority: Priority
    threads: OrderedDict[str, OrderedDict["Ticket", None]] = field(default_factory=OrderedDict)
    holder: "Ticket | None" = None  # It is sending, or pausing after a failure.


@dataclass(eq=False)
class Ticket:
    """A post's position in the queue, which it keeps for all its parts and retries."""

    lane: _Lane
    thread: str
    since: float  # Unix time.
    woken: asyncio.Event = field(default_factory=asyncio.Event)


def _is_limit(error: Exception) -> bool:
    return isinstance(error, RateLimited) and not isinstance(error, TokenRenewed)


class SendQueue:
    """Serves the highest priority first, and within it the room that has waited longest."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._pace = Pace()
        self._tickets: OrderedDict[Ticket, None] = OrderedDict()
        self._lanes: dict[tuple[str, Priority], _Lane] = {}
        self._ready: dict[Priority, OrderedDict[_Lane, None]] = {
            priority: OrderedDict() for priority in sorted(Priority)
        }
        self._sending: OrderedDict[object, float] = OrderedDict()  # With the time each began.
        self._timer: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return len(self._tickets)

    @property
    def oldest(self) -> float | None:
        """The Unix time at which the oldest post joined the queue."""
        return next(iter(self._tickets)).since if self._tickets else None

    @property
    def limited(self) -> bool:
        """Whether the homeserver has recently answered with a 429."""
        return self._pace.limited(self._loop.time())

    def capacity(self, seconds: float) -> int:
        """Estimate how many events the homeserver would accept in that time."""
        return self._pace.capacity(self._loop.time(), seconds)

    @contextmanager
    def join(self, to: Conversation, priority: Priority) -> Iterator[Ticket]:
        """Join the queue. The block must not await anything before it calls `send`."""
        name = to.room, priority
        lane = self._lanes[name] = self._lanes.get(name) or _Lane(*name)
        ticket = Ticket(lane, to.thread, time.time())
        line = lane.threads.setdefault(to.thread, OrderedDict())
        line[ticket] = self._tickets[ticket] = None
        try:
            yield ticket
        finally:
            del line[ticket], self._tickets[ticket]
            self._sending.pop(ticket, None)
            if not line:
                del lane.threads[to.thread]
            self._offer(ticket)
            self._dispatch()

    async def send(self, ticket: Ticket, request: Callable[[], Awaitable[T]]) -> T:
        """Make the request in the ticket's turn, and again after each 429."""
        self._offer(ticket)
        while True:
            self._dispatch()
            await ticket.woken.wait()
            ticket.woken.clear()
            try:
                return await self._observe(ticket, request)
            except Exception as error:
                if not _is_limit(error):
                    # Let other rooms continue while the caller pauses to retry.
                    self._dispatch()
                    raise
            # After a 429, the room and the thread stay at the front of the queue.
            ticket.lane.holder = None
            self._offer(ticket)
            self._ready[ticket.lane.priority].move_to_end(ticket.lane, last=False)

    async def send_if_idle(self, request: Callable[[], Awaitable[object]]) -> bool:
        """Make the request once, now, unless it could take a slot that a post needs."""
        now = self._loop.time()
        if self._pace.limited(now) and (
            any(self._ready.values()) or self._busy(now) or now < self._pace.next_slot(spare=1)
        ):
            return False
        self._sending[sender := object()] = now
        try:
            await self._observe(sender, request)
        finally:
            self._dispatch()
        return True

    async def _observe(self, sender: object, request: Callable[[], Awaitable[T]]) -> T:
        """Make the request, and update the pace from the result. A failure uses no slot."""
        try:
            result = await request()
        except RateLimited as limit:
            if _is_limit(limit):
                self._pace.refused(self._loop.time(), limit.wait if limit.hinted else None)
            raise
        finally:
            self._sending.pop(sender, None)
        self._pace.accepted(self._loop.time())
        return result

    def _offer(self, ticket: Ticket) -> None:
        """Release the ticket's lane, and queue the lane again if it has more to send."""
        lane = ticket.lane
        if lane.holder is ticket:
            lane.holder = None
            if ticket.thread in lane.threads:
                lane.threads.move_to_end(ticket.thread)
        if not lane.threads:
            self._ready[lane.priority].pop(lane, None)
            del self._lanes[lane.room, lane.priority]
        elif lane.holder is None:
            self._ready[lane.priority].setdefault(lane)

    def _dispatch(self) -> None:
        """Wake every ticket that may send now, and set a timer for the first that may not."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        now = self._loop.time()
        for priority, lanes in self._ready.items():
            while lanes:
                if (due := self._due(priority, now)) > now:
                    self._timer = self._loop.call_at(due, self._dispatch)
                    return
                lane, _ = lanes.popitem(last=False)
                lane.holder = ticket = next(iter(next(iter(lane.threads.values()))))
                self._sending[ticket] = now
                ticket.woken.set()

    def _due(self, priority: Priority, now: float) -> float:
        """Return when an event of this priority may be sent, if no response comes first."""
        busy, limited = self._busy(now), self._pace.limited(now)
        over_window = priority != Priority.PERSON and busy >= self._pace.window(now)
        crowded = busy > 0 and (limited or over_window)
        free = next(iter(self._sending.values())) + self._slow if crowded else now
        return max(free, self._pace.next_slot())

    def _busy(self, now: float) -> int:
        """Count the requests in flight, except those that seem to hang."""
        while self._sending and next(iter(self._sending.values())) + self._slow <= now:
            self._sending.popitem(last=False)
        return len(self._sending)

    @property
    def _slow(self) -> float:
        return max(SLOW_REQUEST, min(self._pace.interval, DEFAULT_INTERVAL) / 2)

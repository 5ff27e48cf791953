"""One agent's turns. Each is a task, which begins when the one before it in its lane lets go."""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import structlog

from mxfleet.concurrency import until_cancelled
from mxfleet.core.planning.chat_commands import skips_queue
from mxfleet.core.policy.approvals import waiting
from mxfleet.core.turn.next_step import quarantine
from mxfleet.core.values import places
from mxfleet.core.values.actions import Amend, Announce
from mxfleet.core.values.journal import Requested, Said, Turn
from mxfleet.core.values.people import SenderType
from mxfleet.runtime.active_turn import ActiveTurn, SharedState, retry_until_stored
from mxfleet.runtime.agent_context import AgentContext
from mxfleet.runtime.effects import run_turn
from mxfleet.runtime.live_message import LiveMessage
from mxfleet.runtime.queue_notice import wait_behind
from mxfleet.store.database import StoreError
from mxfleet.store.inbox import Channel, Inbox
from mxfleet.store.kv import Changes

MOST_ATTEMPTS = 5
SUSPECT = 2  # Attempts in vain, after which a turn may be what kills the process.
RETRY_PAUSE = 0.5
MUTE_PAUSE = 30.0
MIN_DRAIN_FOR_NEW_CALLS = (
    30.0  # A stop that leaves less time than this would only cut a new command off.
)

# Suspects run one at a time in the whole process, so that only the guilty one is set aside.
_one_suspect = asyncio.Lock()

log = structlog.get_logger()


class Worker:
    def __init__(self, context: AgentContext, channel: Channel, owner: asyncio.TaskGroup) -> None:
        self.context = context
        self.tasks: dict[int, ActiveTurn] = {}
        self.finished: Callable[[Turn], None] = lambda turn: None
        self._inbox = Inbox(context.database, context.agent.id, channel)
        self._owner = owner
        self._running: dict[ActiveTurn, asyncio.Task[None]] = {}
        self._last_in_lane: dict[Hashable, ActiveTurn] = {}
        self._open = asyncio.Event()
        self._shared = SharedState(self._inbox, self.tasks.values(), asyncio.Lock(), self._open)
        self.aborted = asyncio.Event()
        self.draining = False
        self._closing = asyncio.Event()
        self.guests: set[Worker] = set()  # They answer other agents' questions in this one's name.

    @property
    def working(self) -> int:
        return len(self.guests) + sum(active.working for active in self.tasks.values())

    async def submit(self, turns: Sequence[Turn], changes: Changes) -> list[ActiveTurn]:
        """Store turns and notes in one transaction, then begin. May raise `StoreError`."""

        async def store_and_begin() -> list[ActiveTurn] | StoreError:
            try:
                stored = await self._inbox.add(turns, changes, self.context.clock())
            except StoreError as error:
                return error
            if self.aborted.is_set():
                return []
            return [self.tasks.get(turn.id) or self._begin(turn) for turn in stored]

        # Shielded: a caller that goes away must not leave a stored turn that nobody works on.
        result = await asyncio.shield(self._owner.create_task(store_and_begin()))
        if isinstance(result, StoreError):
            raise result
        return result

    async def resume(self) -> None:
        """Take up the stored turns that nobody works on: the last process's, or a webhook's."""
        for turn, attempts in await self._inbox.unfinished(frozenset(self.tasks)):
            if turn.id not in self.tasks and not self.aborted.is_set():
                self._begin(turn, attempts)

    def open(self) -> None:
        """Let turns begin. Until then they are only stored."""
        self._open.set()

    async def drain(self, seconds: float) -> None:
        """Begin no more turns, and give those that are running a while to finish."""
        self._open.clear()
        self.draining = True
        if seconds < MIN_DRAIN_FOR_NEW_CALLS:
            self._closing.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.working:
                    await asyncio.sleep(0.02)
        # A stop is not the fault of the turns that it cuts off.
        if cut_off := [active.turn for active in self.tasks.values() if active.begun]:
            with suppress(StoreError):
                await self._inbox.set_attempts(cut_off, 0)

    def abort(self) -> None:
        self.aborted.set()
        for guest in self.guests:
            guest.abort()
        for running in self._running.values():
            running.cancel()

    def _begin(self, turn: Turn, attempts: int | None = None) -> ActiveTurn:
        active = self.tasks[turn.id] = ActiveTurn(turn, lambda: self.context, closing=self._closing)
        if turn.cancelled:
            active.cancelled.set()
        lane = _lane(active)
        if not _has_left_its_lane(turn):
            active.follows, self._last_in_lane[lane] = self._last_in_lane.get(lane), active
        self._running[active] = self._owner.create_task(self._run_to_end(active, lane, attempts))
        return active

    async def _run_to_end(self, active: ActiveTurn, lane: Hashable, attempts: int | None) -> None:
        """`attempts` is None for a new turn, which costs no write to count its first."""
        structlog.contextvars.bind_contextvars(agent=self.context.agent.id, turn=active.turn.id)
        if active.follows:
            await wait_behind(active, active.follows)
            active.follows = None
        await self._open.wait()
        # Crashes while it only waits for approval are some other turn's doing.
        if attempts is None or waiting(active.turn, self.context.clock()):
            await self._attempt(active)
        # A suspect may be waiting for a cancel, which must then not wait for the suspect.
        elif attempts < (MOST_ATTEMPTS if skips_queue(active.turn.plan) else SUSPECT):
            await self._attempt_again(active, attempts)
        elif attempts < MOST_ATTEMPTS:
            await self._attempt_alone(active, attempts)
        while not active.closed:
            await self._quarantine(active)
        active.released.set()
        self.finished(active.turn)
        del self.tasks[active.turn.id], self._running[active]
        if self._last_in_lane.get(lane) is active:
            del self._last_in_lane[lane]

    async def _attempt_alone(self, active: ActiveTurn, attempts: int) -> None:
        async with asyncio.TaskGroup() as owner, _one_suspect:
            await self._open.wait()
            attempt = owner.create_task(self._attempt_again(active, attempts))
            await until_cancelled(active.released, asyncio.wait([attempt]))

    async def _attempt_again(self, active: ActiveTurn, attempts: int) -> None:
        """Counted beforehand, since a process that dies can record nothing."""
        await self._mark_begun(active)
        await retry_until_stored(partial(self._inbox.set_attempts, [active.turn], attempts + 1))
        await self._attempt(active)

    async def _attempt(self, active: ActiveTurn) -> None:
        """Returns with the turn still open if it keeps raising."""
        await self._mark_begun(active)
        crashes = 0
        while crashes < MOST_ATTEMPTS and not active.closed:
            try:
                await run_turn(active, self._shared)
            except* StoreError as failure:
                log.error("cannot store, so a turn waits", cause=str(failure.exceptions[0]))
            except* Exception:
                log.exception("a turn crashed")
                crashes += 1
            if not active.closed:
                await self._recover(active, RETRY_PAUSE * (crashes or MOST_ATTEMPTS))

    async def _mark_begun(self, active: ActiveTurn) -> None:
        """Not while a cancel is being stored, which may have counted this turn as queued."""
        async with self._shared.deciding:
            active.begun = True

    async def _recover(self, active: ActiveTurn, pause: float) -> None:
        if self.aborted.is_set():  # An error on the way out has taken the cancellation's place.
            raise asyncio.CancelledError
        await asyncio.sleep(pause)
        # A write whose caller was cut off has gone through all the same.
        stored = await retry_until_stored(partial(self._inbox.find, active.turn.trigger.id))
        active.turn = stored or active.turn

    async def _quarantine(self, active: ActiveTurn) -> None:
        try:
            post, ends = quarantine(active.turn, self.context.agent.language)
            said = await LiveMessage(active, self._owner).say(places.QUARANTINE_NOTICE, post)
            await active.record(*ends, said, closes=True)
            log.error("set a turn aside", trigger=active.turn.trigger.id)
        except Exception:
            # Then the fault is the room's or the account's. Other rooms must not pay for it.
            log.exception("cannot say anything in a room, so its turn waits", seconds=MUTE_PAUSE)
            await self._recover(active, MUTE_PAUSE)
            await self._attempt(active)


def _has_left_its_lane(turn: Turn) -> bool:
    return any(turn.find(Said, places.request(each.place)) for each in turn.every(Requested))


def _lane(active: ActiveTurn) -> Hashable:
    turn = active.turn
    if turn.sender_type is SenderType.SCHEDULE:
        return turn.trigger.id
    match turn.plan:
        case (Announce(), *_):
            return turn.trigger.id
        case (Amend(announcer), *_):
            return announcer
    return turn.conversation, turn.user, skips_queue(active.turn.plan)


@asynccontextmanager
async def open_worker(context: AgentContext, channel: Channel) -> AsyncIterator[Worker]:
    """Leaving cuts off whatever still runs. The journal has all that is needed to go on."""
    async with asyncio.TaskGroup() as owner:
        worker = Worker(context, channel, owner)
        try:
            yield worker
        finally:
            worker.abort()

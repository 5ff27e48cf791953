"""One agent's turns. Each is a task, which begins when the one before it in its lane lets go."""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import structlog

from mxfleet.core.policy.approvals import waiting
from mxfleet.core.turn.next_step import set_aside
from mxfleet.core.turn.tool_step import request_place
from mxfleet.core.values.actions import Amend, Announce
from mxfleet.core.values.journal import Requested, Said, Turn
from mxfleet.core.values.people import SCHEDULE
from mxfleet.runtime.active_turn import Task, patiently, unless
from mxfleet.runtime.agent_context import Bundle
from mxfleet.runtime.control import is_control
from mxfleet.runtime.effects import Surroundings, work_through
from mxfleet.runtime.live_message import Live
from mxfleet.runtime.queue_notice import wait_behind
from mxfleet.store.database import StoreError
from mxfleet.store.inbox import Channel, Inbox
from mxfleet.store.kv import Changes

MOST_ATTEMPTS = 5
SUSPECT = 2  # Attempts in vain, after which a turn may be what kills the process.
RETRY_PAUSE = 0.5
MUTE_PAUSE = 30.0
HASTY = 30.0  # A stop that leaves less time than this would only cut a new command off.

# Suspects run one at a time in the whole process, so that only the guilty one is set aside.
_one_suspect = asyncio.Lock()

log = structlog.get_logger()


class Worker:
    def __init__(self, bundle: Bundle, channel: Channel, owner: asyncio.TaskGroup) -> None:
        self.bundle = bundle
        self.tasks: dict[int, Task] = {}
        self.finished: Callable[[Turn], None] = lambda turn: None
        self._inbox = Inbox(bundle.database, bundle.agent.id, channel)
        self._owner = owner
        self._running: dict[Task, asyncio.Task[None]] = {}
        self._last_in_lane: dict[Hashable, Task] = {}
        self._open = asyncio.Event()
        self._around = Surroundings(self._inbox, self.tasks.values(), asyncio.Lock(), self._open)
        self.aborted = asyncio.Event()
        self.draining = False
        self._closing = asyncio.Event()
        self.guests: set[Worker] = set()  # They answer other agents' questions in this one's name.

    @property
    def working(self) -> int:
        return len(self.guests) + sum(task.working for task in self.tasks.values())

    async def submit(self, turns: Sequence[Turn], changes: Changes) -> list[Task]:
        """Store turns and notes in one transaction, then begin. May raise `StoreError`."""

        async def store_and_begin() -> list[Task] | StoreError:
            try:
                stored = await self._inbox.add(turns, changes, self.bundle.clock())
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
        if seconds < HASTY:
            self._closing.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.working:
                    await asyncio.sleep(0.02)
        # A stop is not the fault of the turns that it cuts off.
        if cut_off := [task.turn for task in self.tasks.values() if task.begun]:
            with suppress(StoreError):
                await self._inbox.set_attempts(cut_off, 0)

    def abort(self) -> None:
        self.aborted.set()
        for guest in self.guests:
            guest.abort()
        for running in self._running.values():
            running.cancel()

    def _begin(self, turn: Turn, attempts: int | None = None) -> Task:
        task = self.tasks[turn.id] = Task(turn, lambda: self.bundle, closing=self._closing)
        if turn.cancelled:
            task.cancelled.set()
        lane = _lane(task)
        if not _has_left_its_lane(turn):
            task.follows, self._last_in_lane[lane] = self._last_in_lane.get(lane), task
        self._running[task] = self._owner.create_task(self._see_through(task, lane, attempts))
        return task

    async def _see_through(self, task: Task, lane: Hashable, attempts: int | None) -> None:
        """`attempts` is None for a new turn, which costs no write to count its first."""
        structlog.contextvars.bind_contextvars(agent=self.bundle.agent.id, turn=task.turn.id)
        if task.follows:
            await wait_behind(task, task.follows)
            task.follows = None
        await self._open.wait()
        # Crashes while it only waits for approval are some other turn's doing.
        if attempts is None or waiting(task.turn, self.bundle.clock()):
            await self._attempt(task)
        # A suspect may be waiting for a cancel, which must then not wait for the suspect.
        elif attempts < (MOST_ATTEMPTS if is_control(task) else SUSPECT):
            await self._attempt_again(task, attempts)
        elif attempts < MOST_ATTEMPTS:
            await self._attempt_alone(task, attempts)
        while not task.closed:
            await self._set_aside(task)
        task.released.set()
        self.finished(task.turn)
        del self.tasks[task.turn.id], self._running[task]
        if self._last_in_lane.get(lane) is task:
            del self._last_in_lane[lane]

    async def _attempt_alone(self, task: Task, attempts: int) -> None:
        async with asyncio.TaskGroup() as owner, _one_suspect:
            await self._open.wait()
            attempt = owner.create_task(self._attempt_again(task, attempts))
            await unless(task.released, asyncio.wait([attempt]))

    async def _attempt_again(self, task: Task, attempts: int) -> None:
        """Counted beforehand, since a process that dies can record nothing."""
        await self._mark_begun(task)
        await patiently(partial(self._inbox.set_attempts, [task.turn], attempts + 1))
        await self._attempt(task)

    async def _attempt(self, task: Task) -> None:
        """Returns with the turn still open if it keeps raising."""
        await self._mark_begun(task)
        crashes = 0
        while crashes < MOST_ATTEMPTS and not task.closed:
            try:
                await work_through(task, self._around)
            except* StoreError as failure:
                log.error("cannot store, so a turn waits", cause=str(failure.exceptions[0]))
            except* Exception:
                log.exception("a turn crashed")
                crashes += 1
            if not task.closed:
                await self._recover(task, RETRY_PAUSE * (crashes or MOST_ATTEMPTS))

    async def _mark_begun(self, task: Task) -> None:
        """Not while a cancel is being stored, which may have counted this turn as queued."""
        async with self._around.deciding:
            task.begun = True

    async def _recover(self, task: Task, pause: float) -> None:
        if self.aborted.is_set():  # An error on the way out has taken the cancellation's place.
            raise asyncio.CancelledError
        await asyncio.sleep(pause)
        # A write whose caller was cut off has gone through all the same.
        stored = await patiently(partial(self._inbox.find, task.turn.trigger.id))
        task.turn = stored or task.turn

    async def _set_aside(self, task: Task) -> None:
        try:
            post, ends = set_aside(task.turn, self.bundle.agent.language)
            said = await Live(task, self._owner).say("aside", post)
            await task.record(*ends, said, closes=True)
            log.error("set a turn aside", trigger=task.turn.trigger.id)
        except Exception:
            # Then the fault is the room's or the account's. Other rooms must not pay for it.
            log.exception("cannot say anything in a room, so its turn waits", seconds=MUTE_PAUSE)
            await self._recover(task, MUTE_PAUSE)
            await self._attempt(task)


def _has_left_its_lane(turn: Turn) -> bool:
    return any(turn.find(Said, request_place(each.place)) for each in turn.every(Requested))


def _lane(task: Task) -> Hashable:
    turn = task.turn
    if turn.user == SCHEDULE:
        return turn.trigger.id
    match turn.plan:
        case (Announce(), *_):
            return turn.trigger.id
        case (Amend(announcer), *_):
            return announcer
    return turn.conversation, turn.user, is_control(task)


@asynccontextmanager
async def open_worker(bundle: Bundle, channel: Channel) -> AsyncIterator[Worker]:
    """Leaving cuts off whatever still runs. The journal has all that is needed to go on."""
    async with asyncio.TaskGroup() as owner:
        worker = Worker(bundle, channel, owner)
        try:
            yield worker
        finally:
            worker.abort()

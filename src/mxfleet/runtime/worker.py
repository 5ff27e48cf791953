"""One agent's turns. Each is a task, which begins when the one before it in its lane lets go."""

import asyncio
from collections.abc import AsyncIterator, Hashable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import structlog

from mxfleet.core.actions import Amend, Announce
from mxfleet.core.approvals import waiting
from mxfleet.core.journal import Requested, Turn
from mxfleet.core.turn import set_aside
from mxfleet.runtime.bundle import Bundle
from mxfleet.runtime.control import is_control
from mxfleet.runtime.effects import Surroundings, work_through
from mxfleet.runtime.live import Live
from mxfleet.runtime.task import Task, patiently
from mxfleet.store.database import StoreError
from mxfleet.store.inbox import Channel, Inbox
from mxfleet.store.notes import Changes

MOST_ATTEMPTS = 5  # With no new entry in between.
RETRY_PAUSE = 0.5

log = structlog.get_logger()


class Worker:
    def __init__(self, bundle: Bundle, channel: Channel, owner: asyncio.TaskGroup) -> None:
        self.bundle = bundle
        self.tasks: dict[int, Task] = {}
        self._inbox = Inbox(bundle.database, bundle.agent.id, channel)
        self._around = Surroundings(self._inbox, self.tasks.values(), asyncio.Lock())
        self._owner = owner
        self._running: dict[Task, asyncio.Task[None]] = {}
        self._last_in_lane: dict[Hashable, Task] = {}
        self._open = asyncio.Event()
        self._aborted = False

    async def submit(self, turns: Sequence[Turn], changes: Changes) -> list[Task]:
        """Store turns and notes in one transaction, then begin. May raise `StoreError`."""

        async def store_and_begin() -> list[Task] | StoreError:
            try:
                stored = await self._inbox.add(turns, changes, self.bundle.clock())
            except StoreError as error:
                return error
            return [] if self._aborted else [self.tasks.get(t.id) or self._begin(t) for t in stored]

        # Shielded: a caller that goes away must not leave a stored turn that nobody works on.
        result = await asyncio.shield(self._owner.create_task(store_and_begin()))
        if isinstance(result, StoreError):
            raise result
        return result

    async def resume(self) -> None:
        """Take up the stored turns that nobody works on: the last process's, or a webhook's."""
        for turn, attempts in await self._inbox.unfinished(frozenset(self.tasks)):
            if turn.id not in self.tasks and not self._aborted:
                self._begin(turn, attempts)

    def open(self) -> None:
        """Let turns begin. Until then they are only stored."""
        self._open.set()

    async def drain(self, seconds: float) -> None:
        """Begin no more turns, and give those that are running a while to finish."""
        self._open.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while any(task.begun and not task.waiting for task in self.tasks.values()):
                    await asyncio.sleep(0.02)
        # A stop is not the fault of the turns that it cuts off.
        if cut_off := [task.turn for task in self.tasks.values() if task.begun]:
            with suppress(StoreError):
                await self._inbox.set_attempts(cut_off, 0)

    def abort(self) -> None:
        self._aborted = True
        for running in self._running.values():
            running.cancel()

    def _begin(self, turn: Turn, attempts: int | None = None) -> Task:
        task = self.tasks[turn.id] = Task(turn, lambda: self.bundle)
        if turn.cancelled:
            task.cancelled.set()
        lane = _lane(task)
        if not turn.every(Requested):  # One that has asked for approval has left its lane.
            task.follows, self._last_in_lane[lane] = self._last_in_lane.get(lane), task
        self._running[task] = self._owner.create_task(self._see_through(task, lane, attempts))
        return task

    async def _see_through(self, task: Task, lane: Hashable, attempts: int | None) -> None:
        if task.follows:
            await task.follows.released.wait()
            task.follows = None
        await self._open.wait()
        task.begun = True
        with structlog.contextvars.bound_contextvars(agent=self.bundle.agent.id, turn=task.turn.id):
            await self._attempt(task, attempts)
        task.released.set()
        del self.tasks[task.turn.id], self._running[task]
        if self._last_in_lane.get(lane) is task:
            del self._last_in_lane[lane]

    async def _attempt(self, task: Task, attempts: int | None) -> None:
        """`attempts` is None for a new turn, which costs no write to count its first."""
        while (attempts or 0) < MOST_ATTEMPTS:
            # Crashes while it only waits for approval are some other turn's doing.
            if attempts is not None and not waiting(task.turn, self.bundle.clock()):
                await patiently(partial(self._inbox.set_attempts, [task.turn], attempts + 1))
            try:
                return await work_through(task, self._around)
            except Exception:
                log.exception("a turn crashed")
                attempts = (attempts or 0) + 1
                await asyncio.sleep(RETRY_PAUSE * attempts)
        log.error("set a turn aside", trigger=task.turn.trigger.id)
        post, ends = set_aside(task.turn, self.bundle.agent.language)
        said = await Live(task, self._owner).say("aside", post)
        return await task.record(*ends, said, closes=True)


def _lane(task: Task) -> Hashable:
    turn = task.turn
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
        yield worker
        worker.abort()

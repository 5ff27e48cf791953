"""A turn while this process works on it. Its state is its journal; the rest can be lost."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import structlog

from mxfleet.concurrency import backoff, retry
from mxfleet.core.policy import audit
from mxfleet.core.turn.next_step import next_step
from mxfleet.core.values.journal import Entry, Started, Summarised, Turn
from mxfleet.core.values.llm import Request
from mxfleet.core.values.messages import File, Fold, Post
from mxfleet.core.values.steps import Finish
from mxfleet.runtime.agent_context import AgentContext
from mxfleet.store import journal
from mxfleet.store.database import StoreError
from mxfleet.store.inbox import Inbox

T = TypeVar("T")
log = structlog.get_logger()


@dataclass(eq=False)
class ActiveTurn:
    turn: Turn
    current_context: Callable[[], AgentContext]  # A reload swaps it between two steps.
    closed: bool = False
    cancelled: asyncio.Event = field(default_factory=asyncio.Event)
    # Set when its agent is about to be cut off.
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    # Set when the next turn in its lane may begin.
    released: asyncio.Event = field(default_factory=asyncio.Event)
    follows: "ActiveTurn | None" = None
    begun: bool = False  # In this process.
    waiting: bool = False  # For approval.
    running_since: float | None = None  # While tools run for it.
    drafts: dict[str, str] = field(default_factory=dict)  # Event IDs by place.
    files: dict[str, File] = field(default_factory=dict)  # To follow the message at a place.
    # Each consultation's prompt, which must not change while its tool loop runs.
    prompts: dict[str, Request] = field(default_factory=dict)
    deleted: set[str] = field(default_factory=set)  # Messages that it quotes and that are gone.
    past: tuple[Summarised | None, Sequence[Turn]] = (None, ())  # The history in those prompts.

    @property
    def context(self) -> AgentContext:
        return self.current_context()

    @property
    def queued(self) -> bool:
        """Whether nothing has been done for it yet, in this process or an earlier one."""
        return not self.begun and not self.turn.entries

    @property
    def working(self) -> bool:
        return self.begun and (not self.waiting or self.changed.is_set())

    @contextmanager
    def running(self) -> Iterator[None]:
        """Mark the time in which its tools run, so that turns behind it can say why they wait."""
        self.running_since = self.context.clock()
        try:
            yield
        finally:
            self.running_since = None

    def key(self, place: str) -> str:
        """The same for this trigger and place in every process, even with a new database."""
        name = f"{self.context.agent.id}\n{self.turn.trigger.id}\n{place}"
        return hashlib.sha256(name.encode()).hexdigest()[:32]

    def outgoing(self, post: Post) -> Post:
        """The post as it is sent: masked, and with the turn's priority."""
        mask, fold = self.context.mask, post.fold
        fold = fold and Fold(fold.summary, mask(fold.text))
        draft = post.draft and mask(post.draft)
        return replace(
            post, text=mask(post.text), fold=fold, draft=draft, priority=self.turn.priority
        )

    async def record(self, *entries: Entry, closes: bool | None = None) -> None:
        await record([(self, entries)], closes=closes)


@dataclass(frozen=True)
class SharedState:
    """What an agent's turns share, so that one can act on another."""

    inbox: Inbox
    turns: Collection[ActiveTurn]
    deciding: asyncio.Lock  # Held while one turn decides about another.
    open: asyncio.Event  # Set while turns may begin.


async def record(
    changes: Sequence[tuple[ActiveTurn, Sequence[Entry]]], closes: bool | None = None
) -> None:
    """Append to several turns at once. Unless told, it closes those that have no step left."""
    context = changes[0][0].context
    agent, now, additions = context.agent, context.clock(), []
    for active, entries in changes:
        turn, records = active.turn, []
        for entry in entries:
            records += audit.records(agent.id, turn, entry, now, context.mask)
            turn = turn.after(entry)
        over = isinstance(next_step(agent, turn, now), Finish) if closes is None else closes
        additions.append(journal.Addition(turn, entries, records, over))
    append = partial(journal.append, context.database, agent.id, additions)
    # A start does not wait for the disk: by then, the gate's verdict would be out of date.
    starts = any(isinstance(entry, Started) for each in additions for entry in each.entries)
    await (append() if starts else retry_until_stored(append))
    for (active, entries), addition in zip(changes, additions, strict=True):
        active.turn = active.turn.after(*entries)
        active.closed |= addition.closes
        active.changed.set()
        if active.turn.interrupted:
            active.cancelled.set()


async def retry_until_stored(write: Callable[[], Awaitable[T]]) -> T:
    """Repeat a write until the store takes it, for example after the disk was full."""

    def failed(error: StoreError) -> None:
        log.error("cannot store, so holding everything until I can", cause=str(error))

    return await retry(write, StoreError, backoff(0.5, 10), failed)

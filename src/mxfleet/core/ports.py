"""The three protocols through which a turn reaches the world."""

from asyncio import Event
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from mxfleet.core.values.journal import Turn
from mxfleet.core.values.llm import Chunk, Request, Usage
from mxfleet.core.values.messages import (
    Attachment,
    Conversation,
    File,
    Post,
    Priority,
    Quote,
    Trigger,
)
from mxfleet.core.values.people import Identity, Sender
from mxfleet.core.values.tool_calls import Job, Outcome, Proposal, ToolSpec


class Model(Protocol):
    def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        """Ends with one `Stop` or one `Failure`, and raises nothing but cancellation."""

    async def estimate(self, request: Request, written: str) -> Usage:
        """What a stream that its reader broke off will be billed for."""


@dataclass(frozen=True)
class CallContext:
    trigger: Trigger
    key: str  # Names this call for good, across restarts.
    cancelled: Event = field(default_factory=Event)
    closing: Event = field(default_factory=Event)  # The agent stops soon: begin nothing more.
    progress: Callable[[Outcome], None] = lambda so_far: None
    attach: Callable[[File], None] = lambda file: None  # Sent after the call's message.
    check: Callable[[], None] = lambda: None  # Raises once the agent may be another launcher's.
    turn: Callable[[], Turn] | None = None  # The calling turn as it stands, if there is one.


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    async def run(self, job: Job, context: CallContext) -> Outcome:
        """The arguments already fit the schema. A failure is an outcome, not an exception."""


@runtime_checkable
class Proposer(Protocol):
    """A tool that can say exactly what it would change, so that this is what gets approved."""

    async def propose(self, job: Job, trigger: Trigger) -> Proposal | Outcome:
        """Changes nothing. An outcome ends the call with nobody asked."""


class Undeliverable(Exception):
    """A room will never take this: the agent is not in it, say, or may not speak there."""


class Chat(Protocol):
    """A place where people talk to an agent.

    A `key` names one act for good: repeating the act with the same key adds nothing. Methods wait
    out a server that is down or busy, unless they say otherwise.
    """

    async def send(self, to: Conversation, post: Post, key: str, *, replaces: str = "") -> str:
        """Send it whole, in as many messages as it takes. The result is the first one's ID.

        With `replaces`, the first of them is an edit of that message. Posts of one conversation
        and priority arrive in the order of the calls.
        """

    async def preview(self, to: Conversation, post: Post, replaces: str) -> bool:
        """Try once to edit a message to as much as fits of an unfinished post; False if in vain.

        It never waits for a rate limit, and gives way to everything else that is to be sent.
        """

    async def send_file(
        self, to: Conversation, file: File, key: str, *, priority: Priority = Priority.PERSON
    ) -> None: ...

    async def react(
        self,
        to: Conversation,
        event: str,
        emoji: str,
        key: str,
        *,
        priority: Priority = Priority.PERSON,
    ) -> None: ...

    @property
    def rate_limited(self) -> bool:
        """Whether the server has lately made messages wait, so that each one is costly."""

    def busy(self, where: Conversation) -> AbstractAsyncContextManager[None]:
        """Show that the agent is working, if the block turns out to be slow. Never fails."""

    async def verify(self, sender: Sender) -> Identity:
        """Judge the sender's device by their keys as they are now."""

    async def members(self, room: str, among: Sequence[str]) -> Sequence[str]:
        """Those of these people who have joined the room."""

    async def recall(self, where: Conversation, event: str) -> Quote | None: ...

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes | None:
        """None if it is larger than that, or cannot be had."""

    async def resolve(self, room: str) -> str | None:
        """The ID for an ID or an alias. Does not wait: falls back on the last answer, or None."""

    def names(self, room: str) -> frozenset[str]:
        """The room's ID, and the aliases in the agent's config that lead to it."""

"""The `Chat` of an agent that has no room to speak in."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

from mxfleet.core.ports import Chat
from mxfleet.core.values.messages import Attachment, Conversation, File, Post, Priority, Quote
from mxfleet.core.values.people import Identity, Sender, Trust


class NullChat:
    """Drops what it is told. It can borrow other chats' knowledge of people and rooms."""

    rate_limited = False

    def __init__(
        self,
        verify: Callable[[Sender], Awaitable[Identity]] | None = None,
        rooms: Chat | None = None,
    ) -> None:
        self._verify = verify
        self._rooms = rooms

    async def send(self, to: Conversation, post: Post, key: str, *, replaces: str = "") -> str:
        return key

    async def preview(self, to: Conversation, post: Post, replaces: str) -> bool:
        return False

    async def send_file(
        self, to: Conversation, file: File, key: str, *, priority: Priority = Priority.PERSON
    ) -> None:
        return None

    async def react(
        self,
        to: Conversation,
        event: str,
        emoji: str,
        key: str,
        *,
        priority: Priority = Priority.PERSON,
    ) -> None:
        return None

    def busy(self, where: Conversation) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def verify(self, sender: Sender) -> Identity:
        return await self._verify(sender) if self._verify else Identity(Trust.PLAIN)

    async def members(self, room: str, among: Sequence[str]) -> Sequence[str]:
        return among

    async def recall(self, where: Conversation, event: str) -> Quote | None:
        return None

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes | None:
        return None

    async def resolve(self, room: str) -> str | None:
        return None

    def names(self, room: str) -> frozenset[str]:
        return self._rooms.names(room) if self._rooms else frozenset([room])

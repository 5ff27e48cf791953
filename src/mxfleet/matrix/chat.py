"""An agent's `Chat` on Matrix."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import NoReturn

import aiohttp
import structlog

from mxfleet.core.values.agent import Agent
from mxfleet.core.values.messages import Attachment, Conversation, File, Post, Priority, Quote
from mxfleet.core.values.people import Identity, Sender, SenderType, Trust
from mxfleet.matrix import media
from mxfleet.matrix.api import Refused, path
from mxfleet.matrix.connection import Connection, connect
from mxfleet.matrix.crypto.device_keys import Keys
from mxfleet.matrix.crypto.megolm import Opened
from mxfleet.matrix.fields import Json, mapping, text
from mxfleet.matrix.incoming.attachments import description_of, detach
from mxfleet.matrix.incoming.listener import Listener
from mxfleet.matrix.incoming.mentions import without_fallback
from mxfleet.matrix.outgoing.outbox import Outbox
from mxfleet.matrix.outgoing.typing_notices import Typing
from mxfleet.store.kv import Accept, Notes

log = structlog.get_logger()


class MatrixChat:
    def __init__(
        self, agent: Agent, connection: Connection, fleet_users: Callable[[], Collection[str]]
    ) -> None:
        self._agent = agent
        self._connection = connection
        self._outbox = Outbox(connection)
        self._listener = Listener(connection, self._outbox, lambda: self._agent, fleet_users)
        self._typing = Typing(connection)
        self.synced = self._listener.synced

    @property
    def agent(self) -> Agent:
        return self._agent

    @agent.setter
    def agent(self, agent: Agent) -> None:
        self._agent = agent
        self._listener.invites.review.set()

    @property
    def last_sync(self) -> float:
        return self._listener.last_sync

    @property
    def rooms(self) -> int:
        return len(self._listener.sync.joined)

    @property
    def outbox(self) -> int:
        """How many posts, files and reactions the homeserver has not taken yet."""
        return len(self._outbox.queue)

    @property
    def outbox_since(self) -> float | None:
        """The Unix time since which the oldest of them has waited."""
        return self._outbox.queue.oldest

    async def listen(self, accept: Accept) -> NoReturn:
        """Raises `AccountError`, or what `accept` raises. After that, open the chat anew."""
        await self._listener.run(accept)

    async def send(self, to: Conversation, post: Post, key: str, *, replaces: str = "") -> str:
        return await self._outbox.send(to, post, key, replaces)

    async def preview(self, to: Conversation, post: Post, replaces: str) -> bool:
        return await self._outbox.preview(to, post, replaces)

    async def send_file(
        self, to: Conversation, file: File, key: str, *, priority: Priority = Priority.PERSON
    ) -> None:
        await self._outbox.send_file(to, file, key, priority)

    async def react(
        self,
        to: Conversation,
        event: str,
        emoji: str,
        key: str,
        *,
        priority: Priority = Priority.PERSON,
    ) -> None:
        await self._outbox.react(to, event, emoji, key, priority)

    @property
    def rate_limited(self) -> bool:
        return self._outbox.queue.limited

    def busy(self, where: Conversation) -> AbstractAsyncContextManager[None]:
        return self._typing.during(where.room)

    async def master_key(self, user: str) -> str:
        return (await self._keys(user)).master

    async def verify(self, sender: Sender) -> Identity:
        keys, encryption = await self._keys(sender.user), self._connection.encryption
        if not sender.device_key:
            return Identity(Trust.PLAIN, keys.master)
        if not keys.current:
            return Identity(Trust.UNREACHABLE)
        if not encryption:
            return Identity(Trust.UNKNOWN_DEVICE, keys.master)
        return await encryption.identify(sender, keys)

    async def members(self, room: str, among: Sequence[str]) -> Sequence[str]:
        found = await self._connection.rooms.get(room)
        known = found.members if found else {}
        return [user for user in among if user in known and known[user].joined]

    async def _keys(self, user: str) -> Keys:
        try:
            return (
                await self._connection.directory.fresh(user)
                if SenderType.of(user).in_matrix
                else Keys()
            )
        except Refused as error:
            log.warning("cannot fetch someone's keys", user=user, why=str(error))
            return Keys(current=False)

    async def recall(self, where: Conversation, event: str) -> Quote | None:
        """The message as it stands now, with its latest edit."""
        try:
            found = await self._connection.api.call(
                "GET", path("rooms", where.room, "event", event)
            )
        except Refused:
            return None
        user, content = text(found, "sender"), await self._content(where.room, mapping(found))
        edit = mapping(found, "unsigned", "m.relations", "m.replace")
        if content and text(edit, "sender") == user:
            content = mapping(await self._content(where.room, edit), "m.new_content") or content
        content, attachment = detach(content)
        body = without_fallback(content)
        return Quote(user, body, attachment) if body or attachment else None

    async def _content(self, room: str, event: Json) -> Json:
        reading = await self._connection.read(room, event)
        if isinstance(reading, Opened) and reading.event.get("type") == "m.room.message":
            return mapping(reading.event, "content")
        return {}

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes | None:
        data = None
        if attachment.size <= max_bytes:
            data = await media.download(self._connection.api, attachment.source, max_bytes)
        return description_of(attachment) if data is None else data

    async def resolve(self, room: str) -> str | None:
        if room.startswith("#"):
            return await self._listener.aliases.resolve(room)
        return room if room.startswith("!") else None

    def names(self, room: str) -> frozenset[str]:
        return self._listener.aliases.names(room)


@asynccontextmanager
async def open_chat(
    agent: Agent,
    *,
    http: aiohttp.ClientSession,
    folder: Path,
    notes: Notes,
    fleet_users: Callable[[], Collection[str]],
) -> AsyncIterator[MatrixChat]:
    """Sign in, open the crypto store in `folder` and cross-sign, waiting for the homeserver.

    Long polls hold a connection each, so `http` must not limit their number.
    """
    assert agent.matrix
    async with connect(agent.matrix, http, folder, notes) as connection:
        chat = MatrixChat(agent, connection, fleet_users)
        await chat._listener.load()
        try:
            yield chat
        finally:
            await chat._outbox.close()
            await chat._typing.close()

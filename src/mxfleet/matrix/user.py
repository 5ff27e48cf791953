"""A small encrypted, cross-signed client that acts as a person, for the demo and tests."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

import aiohttp

from mxfleet.core.values.settings import MatrixAccount
from mxfleet.matrix.api import path
from mxfleet.matrix.connection import Connection, connect
from mxfleet.matrix.crypto.megolm import Readable
from mxfleet.matrix.crypto.olm_sessions import MEGOLM
from mxfleet.matrix.fields import Json, mapping, text
from mxfleet.matrix.incoming.pending_decryption import PendingDecryption
from mxfleet.matrix.incoming.sync import Sync
from mxfleet.store.database import open_database
from mxfleet.store.kv import KVStore


@dataclass(frozen=True)
class Seen:
    """An event from another user. If decryption failed, its type is still m.room.encrypted."""

    room: str
    id: str
    sender: str
    type: str
    content: Json
    encrypted: bool

    @property
    def replaces(self) -> str:
        """The ID of the message that this event edits, or an empty string."""
        relation = mapping(self.content, "m.relates_to")
        return text(relation, "event_id") if text(relation, "rel_type") == "m.replace" else ""

    @property
    def shown(self) -> Json:
        """The content that a client displays. For an edit, that is the new content."""
        return mapping(self.content, "m.new_content") if self.replaces else self.content


class User:
    """A signed-in person who can create rooms, send events and receive them."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.id = connection.user
        self._sync = Sync(connection)
        self._waiting = PendingDecryption(connection)

    async def listen(self, on_event: Callable[[Seen], None]) -> NoReturn:
        """Call `on_event` for each new event.

        This must run for new members and devices to get keys.
        """
        while True:
            await self._sync_once(on_event)

    async def _sync_once(self, on_event: Callable[[Seen], None]) -> None:
        batch = await self._sync.poll(self._waiting.next_check())
        arrivals = [a for each in batch.segments for a in await each.complete(self.connection)]
        others = [arrival for arrival in arrivals if arrival.sender != self.id]
        ready, changes = await self._waiting.advance(others, more_keys=batch.more_keys)
        for arrival, reading in ready:
            event = reading.event if isinstance(reading, Readable) else arrival.event
            event_id, sender, kind = (text(event, name) for name in ("event_id", "sender", "type"))
            encrypted = arrival.event.get("type") == "m.room.encrypted"
            content = mapping(event, "content")
            on_event(Seen(arrival.room, event_id, sender, kind, content, encrypted))
        if changes := batch.changes | changes:
            await self.connection.notes.change(changes)

    async def create_room(
        self, invite: Sequence[str], *, encrypted: bool = True, direct: bool = False, **more: object
    ) -> str:
        """Create a room and return its ID. `more` holds extra request fields, such as `name`."""
        encryption = {"type": "m.room.encryption", "content": {"algorithm": MEGOLM}}
        request = {
            "preset": "private_chat",
            "invite": list(invite),
            "is_direct": direct,
            "initial_state": [encryption] if encrypted else [],
        }
        made = await self.connection.api.call("POST", path("createRoom"), request | more)
        return text(made, "room_id")

    async def join(self, room: str) -> None:
        """Join a room by its ID or alias."""
        await self.connection.api.call("POST", path("join", room), {})

    async def wait_for_members(self, room: str, *users: str) -> None:
        """Wait until the users have joined, so that the next message is encrypted for them."""
        members = partial(self.connection.api.call, "GET", path("rooms", room, "joined_members"))
        while not set(users) <= set(mapping(await members(), "joined")):
            await asyncio.sleep(0.1)
        self.connection.rooms.forget(room)
        self.connection.key_cache.forget(users)

    async def send(self, room: str, content: Json, kind: str = "m.room.message") -> str:
        """Send an event and return its ID."""
        return await self.connection.send(room, kind, content, secrets.token_hex(16))

    async def say(self, room: str, body: str) -> str:
        """Send a plain text message and return its ID."""
        return await self.send(room, {"msgtype": "m.text", "body": body, "m.mentions": {}})


@asynccontextmanager
async def open_user(
    account: MatrixAccount, *, http: aiohttp.ClientSession, folder: Path
) -> AsyncIterator[User]:
    """Sign in, with all state in `folder`. The account's first device creates its identity."""
    async with (
        open_database(folder) as database,
        connect(account, http, folder, KVStore(database, "user")) as connection,
    ):
        user = User(connection)
        await user._sync.load()
        await user._waiting.load()
        if not user._sync.started:
            await user._sync_once(lambda seen: None)  # Skip the existing history.
        yield user

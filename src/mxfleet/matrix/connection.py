"""One signed-in device, with the only path by which an event is sent and read."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from mxfleet.core.ports import Undeliverable
from mxfleet.core.values.settings import MatrixAccount
from mxfleet.matrix.account.session import Session
from mxfleet.matrix.api import Api, RateLimited, Refused, Unavailable, path
from mxfleet.matrix.crypto.device_keys import Directory
from mxfleet.matrix.crypto.encryption import Encryption, open_encryption
from mxfleet.matrix.crypto.megolm import Garbled, Locked, Opened, Replayed
from mxfleet.matrix.fields import Json, text
from mxfleet.matrix.rooms import Room, Rooms
from mxfleet.store.kv import Notes

Reading = Opened | Locked | Garbled | Replayed


@dataclass(frozen=True)
class Connection:
    user: str
    device: str
    api: Api
    notes: Notes
    rooms: Rooms
    directory: Directory
    encryption: Encryption | None

    async def writable(self, room_id: str) -> Room:
        room = await self.rooms.get(room_id)
        if room is None:
            raise Undeliverable(f"{self.user} is not in {room_id}: invite it there")
        if room.encrypted and not self.encryption:
            raise Undeliverable(f"{room_id} is encrypted: turn matrix.encryption.enabled on")
        return room

    async def send(self, room_id: str, kind: str, content: Json, transaction: str) -> str:
        """Each attempt is encrypted anew, for the room as it is by then."""
        return await self.api.retry_until_answered(
            lambda: self.send_once(room_id, kind, content, transaction)
        )

    async def send_once(self, room_id: str, kind: str, content: Json, transaction: str) -> str:
        room = await self.writable(room_id)
        try:
            if room.encrypted:
                assert self.encryption
                content = await self.encryption.megolm.seal(room, kind, content)
                kind = "m.room.encrypted"
            where = path("rooms", room_id, "send", kind, transaction)
            self.notes.database.check()  # A launcher that was frozen may have lost the agent.
            sent = text(await self.api.once("PUT", where, content), "event_id")
        except Refused as error:
            if error.code == "M_DUPLICATE_ANNOTATION":
                return ""
            raise Undeliverable(f"{room_id} does not take the message: {error}") from None
        except Unavailable as error:
            if not isinstance(error, RateLimited):
                # The room may change during an outage, and we may be back before the sync is.
                self.rooms.forget(room_id)
                self.directory.forget(room.members)
            raise
        if not sent:
            raise Unavailable("the answer names no event")
        return sent

    async def read(self, room_id: str, event: Json) -> Reading:
        if event.get("type") != "m.room.encrypted":
            return Opened(event)
        return await self.encryption.megolm.open(room_id, event) if self.encryption else Garbled()


@asynccontextmanager
async def connect(
    account: MatrixAccount, http: aiohttp.ClientSession, folder: Path, notes: Notes
) -> AsyncIterator[Connection]:
    session = Session(account, http, notes)
    await session.start()
    api, directory = session.api, Directory(session.api, session.user, notes)
    async with AsyncExitStack() as stack:
        encryption = None
        if account.encryption:
            opening = open_encryption(session, directory, folder, notes)
            encryption = await stack.enter_async_context(opening)
        rooms = Rooms(api, session.user, notes)
        yield Connection(session.user, session.device, api, notes, rooms, directory, encryption)

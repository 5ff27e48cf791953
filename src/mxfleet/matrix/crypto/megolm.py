"""Encrypts and decrypts a room's events.

Our own room keys live in memory only. A restart therefore makes new ones, for the members and
devices of that moment, whatever happened while we were down.
"""

import asyncio
import json
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NoReturn

import olm
import structlog
from mautrix.crypto import InboundGroupSession

from mxfleet.matrix.account.session import Session
from mxfleet.matrix.api import Refused, encode
from mxfleet.matrix.crypto.device_keys import Device, Directory, Keys
from mxfleet.matrix.crypto.machine import Machine
from mxfleet.matrix.crypto.olm_sessions import MEGOLM, Channels
from mxfleet.matrix.crypto.retention import drop_idle_keys
from mxfleet.matrix.fields import Json, mapping, number, text
from mxfleet.matrix.rooms import Room

log = structlog.get_logger()

RETRY_LEFT_OUT = 5.0
LATE_PAUSES = (1, 2, 4, 8, 15, *[30] * 9, *[300] * 11)  # Between tries at a late key: an hour.
MOST_LATE = 1000
REMEMBERED_REFUSALS = 500
KEYS_AT_HAND = 64


@dataclass(frozen=True)
class Opened:
    event: Json  # With the type and the content that its sender wrote.
    device: str = ""  # As the event claims it.
    device_key: str = ""  # Whom the room key came from. Empty if it was not encrypted.


@dataclass(frozen=True)
class Locked:
    """Its key has not come, and may yet."""

    withheld: Json  # The sender's word on why, if any.


@dataclass(frozen=True)
class Garbled:
    """No key will open it."""


@dataclass(frozen=True)
class Replayed:
    """A copy of an earlier event's ciphertext."""


@dataclass
class _RoomKey:
    session: olm.OutboundGroupSession
    made: float
    shares_history: bool
    late: set[str] = field(default_factory=set)  # People who may get it through a `_LateKey`.
    offered: set[Device] = field(default_factory=set)  # May have it, even if the request failed.
    given: set[Device] = field(default_factory=set)
    denied: set[Device] = field(default_factory=set)
    left_out: dict[Device, float] = field(default_factory=dict)  # When to try them again.


@dataclass
class _LateKey:
    """A room key as it was when some people's devices could not be listed or reached."""

    key: _RoomKey
    content: Json
    users: set[str]
    given: set[Device]
    due: float
    tries: int = 0


def _content(room: Room, key: _RoomKey) -> Json:
    """The content of an `m.room_key` event, which opens the next message and those after it."""
    return {
        "algorithm": MEGOLM,
        "room_id": room.id,
        "session_id": key.session.id,
        "session_key": key.session.session_key,
        # Under this name alone: the Rust SDK drops a key that also has the field's older names.
        "shared_history": key.shares_history,
    }


class Megolm:
    def __init__(
        self, session: Session, machine: Machine, directory: Directory, channels: Channels
    ) -> None:
        self._session = session
        self._machine = machine
        self._store = machine.crypto_store
        self._directory = directory
        self._channels = channels
        self._keys: dict[str, _RoomKey] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._withheld: dict[tuple[str, str], Json] = {}
        self._at_hand: dict[tuple[str, str], InboundGroupSession] = {}  # The last used is last.
        # No key may be in use while its rows of the replay index go.
        self._opening = asyncio.Lock()
        self._late: deque[_LateKey] = deque(maxlen=MOST_LATE)
        self._has_late = asyncio.Event()

    async def seal(self, room: Room, kind: str, content: Json) -> Json:
        async with self._locks[room.id]:
            key = await self._shared_key(room)
            payload = encode({"room_id": room.id, "type": kind, "content": content})
            sealed = {
                "algorithm": MEGOLM,
                "ciphertext": key.session.encrypt(payload),
                "session_id": key.session.id,
                "sender_key": self._machine.account.identity_key,
                "device_id": self._session.device,
            }
        if "m.relates_to" in content:
            sealed["m.relates_to"] = content["m.relates_to"]
        return sealed

    async def _shared_key(self, room: Room) -> _RoomKey:
        account = self._machine.account
        people = await self._directory.of(room.readers)
        everyone, allowed = self._devices(people.values())

        key, now = self._keys.get(room.id), time.monotonic()
        if (
            key is None
            or not key.offered <= allowed
            or not key.late <= people.keys()
            or key.shares_history != room.shares_history
            or key.session.message_index >= room.key_messages
            or now - key.made >= room.key_seconds
        ):
            made = olm.OutboundGroupSession()
            # Our own copy, to read a message of ours that someone replies to.
            await self._machine._create_group_session(
                account.identity_key, account.signing_key, room.id, made.id, made.session_key, 0, 0
            )
            key = self._keys[room.id] = _RoomKey(made, now, room.shares_history)

        due = {device for device in allowed - key.given if key.left_out.get(device, 0) <= now}
        denied = everyone - allowed - key.denied
        if due or denied:
            await self._share(room, key, due, denied)
        missed = {user for user, keys in people.items() if not keys.current}
        missed |= {device.user_id for device in allowed - key.given}
        if missed := missed - key.late:
            key.late |= missed
            due_at = time.monotonic() + LATE_PAUSES[0]
            self._late.append(_LateKey(key, _content(room, key), missed, set(key.given), due_at))
            self._has_late.set()
        return key

    def _devices(self, people: Iterable[Keys]) -> tuple[set[Device], set[Device]]:
        """All their devices but this one, and those among them that may have room keys."""
        everyone, signed = set[Device](), set[Device]()
        for person in people:
            everyone |= person.devices
            signed |= person.cross_signed
        everyone = {d for d in everyone if d.identity_key != self._machine.account.identity_key}
        strict = self._session.account.signed_devices_only
        return everyone, everyone & signed if strict else everyone

    async def deliver_late_keys(self) -> NoReturn:
        """For ever: give people the keys that they missed, from the first message missed."""
        while True:
            await self._has_late.wait()
            await asyncio.sleep(LATE_PAUSES[0])
            if due := [late for late in self._late if late.due <= time.monotonic()]:
                try:
                    await self._deliver(due)
                except Refused as error:
                    log.debug("could not deliver a late room key", why=str(error))
            waiting = [late for late in self._late if late.users and late.tries < len(LATE_PAUSES)]
            self._late = deque(waiting, maxlen=MOST_LATE)
            if not waiting:
                self._has_late.clear()

    async def _deliver(self, due: list[_LateKey]) -> None:
        for late in due:
            late.tries += 1
            late.due = time.monotonic() + LATE_PAUSES[min(late.tries, len(LATE_PAUSES) - 1)]
        people = await self._directory.fetch({user for late in due for user in late.users})
        for late in due:
            back = {user for user in late.users if people[user].current}
            devices = self._devices(people[user] for user in back)[1] - late.given
            late.key.offered |= devices
            late.given |= await self._channels.send(devices, "m.room_key", late.content)
            settled = back - {device.user_id for device in devices - late.given}
            late.users -= settled
            late.key.given |= late.given
            # From here on `offered` sees to a new key if they leave, and they may be missed anew.
            late.key.late -= settled

    async def _share(
        self, room: Room, key: _RoomKey, due: set[Device], denied: set[Device]
    ) -> None:
        about = {"algorithm": MEGOLM, "room_id": room.id, "session_id": key.session.id}
        key.offered |= due
        key.given |= await self._channels.send(due, "m.room_key", _content(room, key))
        key.left_out |= dict.fromkeys(due - key.given, time.monotonic() + RETRY_LEFT_OUT)
        refusal = about | {
            "sender_key": self._machine.account.identity_key,
            "code": "m.unverified",
            "reason": "Keys are shared with cross-signed devices only.",
        }
        await self._channels.send_plain("m.room_key.withheld", dict.fromkeys(denied, refusal))
        key.denied |= denied

    def note_withheld(self, event: Json) -> None:
        content = mapping(event, "content")
        about = text(content, "session_id") or text(content, "sender_key")
        word = {"code": text(content, "code")[:50], "reason": text(content, "reason")[:200]}
        self._withheld[text(event, "sender"), about] = word
        if len(self._withheld) > REMEMBERED_REFUSALS:
            del self._withheld[next(iter(self._withheld))]

    async def drop_keys(self, before: float) -> bool:
        """Drop a batch of the room keys that were last used before then. True if more remain."""
        async with self._opening:
            self._at_hand.clear()
            return await drop_idle_keys(self._store.db, before)

    async def open(self, room: str, event: Json) -> Opened | Locked | Garbled | Replayed:
        """Decrypt an event, or say why not."""
        async with self._opening:
            return await self._open(room, event)

    async def _open(self, room: str, event: Json) -> Opened | Locked | Garbled | Replayed:
        sealed = mapping(event, "content")
        session_id, ciphertext = text(sealed, "session_id"), text(sealed, "ciphertext")
        if text(sealed, "algorithm") != MEGOLM or not session_id or not ciphertext:
            return Garbled()
        key = await self._inbound_key(room, session_id)
        if key is None:
            return self._locked(event)
        try:
            plaintext, index = key.decrypt(ciphertext)
            payload = json.loads(plaintext)
        except olm.OlmGroupSessionError as error:
            # A copy that reaches further back may come, and goes to the store.
            del self._at_hand[room, session_id]
            return self._locked(event) if "UNKNOWN_MESSAGE_INDEX" in str(error) else Garbled()
        except (ValueError, RecursionError):
            return Garbled()
        if text(payload, "room_id") != room:
            return Garbled()
        our_key = key.sender_key == self._machine.account.identity_key
        if our_key and text(event, "sender") != self._session.user:
            return Replayed()
        event_id, sent = text(event, "event_id"), number(event, "origin_server_ts") or 0
        if not await self._store.validate_message_index(
            key.sender_key, session_id, event_id, index, sent
        ):
            return Replayed()
        content = mapping(payload, "content")
        # Element leaves the relation outside the ciphertext, so it proves nothing.
        if "m.relates_to" in sealed:
            content.setdefault("m.relates_to", sealed["m.relates_to"])
        opened = event | {"type": text(payload, "type"), "content": content}
        return Opened(opened, text(sealed, "device_id")[:255], key.sender_key)

    async def _inbound_key(self, room: str, session_id: str) -> InboundGroupSession | None:
        name = room, session_id
        if key := self._at_hand.pop(name, None) or await self._store.get_group_session(*name):
            self._at_hand[name] = key
            if len(self._at_hand) > KEYS_AT_HAND:
                del self._at_hand[next(iter(self._at_hand))]
        return key

    def _locked(self, event: Json) -> Locked:
        sender, word = text(event, "sender"), self._withheld.get
        about_key = word((sender, text(event, "content", "session_id")))
        return Locked(about_key or word((sender, text(event, "content", "sender_key"))) or {})

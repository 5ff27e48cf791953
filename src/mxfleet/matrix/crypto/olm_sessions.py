"""Olm: the private channels between this device and others, over which room keys travel."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any

import olm
import structlog
from mautrix.crypto.signature import sign_olm
from mautrix.errors import DecryptionError
from mautrix.types import EventType, ToDeviceEvent

from mxfleet.matrix.account.session import Session
from mxfleet.matrix.api import Refused, Unavailable, encode, path
from mxfleet.matrix.crypto.device_keys import Device, Directory, is_signed, read_device
from mxfleet.matrix.crypto.machine import Machine
from mxfleet.matrix.crypto.stale import has_channel
from mxfleet.matrix.fields import Json, mapping, number, text, texts
from mxfleet.store.database import StoreError

log = structlog.get_logger()

KEY_TYPE = "signed_curve25519"
MEGOLM = "m.megolm.v1.aes-sha2"
OLM = "m.olm.v1.curve25519-aes-sha2"
MEND_INTERVAL = 3600.0
DEVICES_PER_REQUEST = 100
UPLOAD_TIMEOUT = 3.0  # The sync loop waits for it.
LONGEST_UPLOAD_PAUSE = 300.0

Upload = Callable[[Json], Awaitable[Any]]


def _is_consistent(opened: Any) -> bool:
    """Whether an Olm event's `sender_device_keys`, if it has any, are those of its real sender."""
    extra = getattr(opened, "unrecognized_", None) or {}
    if extra.get("sender_device_keys") is None:
        return True
    device = read_device(mapping(extra, "sender_device_keys"))
    real = opened.sender, opened.sender_key, opened.keys.ed25519
    return device is not None and (device.user_id, device.identity_key, device.signing_key) == real


class Channels:
    def __init__(self, session: Session, machine: Machine, directory: Directory) -> None:
        self._session = session
        self._api = session.api
        self._machine = machine
        self._store = machine.crypto_store
        self._directory = directory
        self._lock = asyncio.Lock()  # Ratchets are written in the order in which they turn.
        self._broken: asyncio.Queue[tuple[str, str]] = asyncio.Queue(100)
        self._mended: dict[str, float] = {}
        self._upload_failures = 0
        self._upload_at = 0.0

    async def publish(self) -> bool:
        """Make this device known. False, with nothing uploaded, if its ID has other keys."""
        user, device, account = self._session.user, self._session.device, self._machine.account
        held = mapping(await self._directory.query([user]), "device_keys", user, device, "keys")
        ours = account.get_device_keys(user, device).serialize()
        if held:
            return bool(held == ours["keys"])
        upload = partial(self._api.call, "POST", path("keys", "upload"))
        await self._upload(upload, await self._count(upload), True, ours)
        return True

    async def replenish(self, sync: Json) -> None:
        """Top up the one-time keys. One short attempt, which a later sync repeats if it fails."""
        if time.monotonic() < self._upload_at:
            return
        upload = partial(self._api.once, "POST", path("keys", "upload"), timeout=UPLOAD_TIMEOUT)
        count = number(sync, "device_one_time_keys_count", KEY_TYPE)
        unused = "device_unused_fallback_key_types"
        fallback_used = unused in sync and KEY_TYPE not in texts(sync, unused)
        try:
            # Absent means zero. It is checked, since surplus keys would push out ones in use.
            if count is None:
                count = await self._count(upload)
            if count < self._machine.account.max_one_time_keys // 4 or fallback_used:
                await self._upload(upload, count, fallback_used)
        except (Refused, Unavailable) as error:
            log.warning("cannot upload one-time keys: will try again", why=str(error))
            self._upload_failures += 1
            # After a restore, the first few batches may repeat IDs and be refused.
            if isinstance(error, Unavailable) or self._upload_failures > 3:
                pause = min(5 * self._upload_failures**2, LONGEST_UPLOAD_PAUSE)
                self._upload_at = time.monotonic() + pause
        else:
            self._upload_failures = 0

    async def _count(self, upload: Upload) -> int:
        return number(await upload({}), "one_time_key_counts", KEY_TYPE) or 0

    async def _upload(
        self, upload: Upload, count: int, fallback: bool, device_keys: Json | None = None
    ) -> None:
        user, device, account = self._session.user, self._session.device, self._machine.account
        async with self._lock:
            unsent = len(account.one_time_keys["curve25519"])
            request = {"one_time_keys": account.get_one_time_keys(user, device, count + unsent)}
            if fallback and not account.fallback_key["curve25519"]:
                account.generate_fallback_key()
            for name, key in account.fallback_key["curve25519"].items():
                value: Json = {"key": key, "fallback": True}
                value["signatures"] = {user: {f"ed25519:{device}": sign_olm(dict(value), account)}}
                request["fallback_keys"] = {f"{KEY_TYPE}:{name}": value}
            # On disk first: nobody may be given a key whose private half a crash could lose.
            await self._store.put_account(account)
        if device_keys:
            request["device_keys"] = device_keys
        try:
            await upload(request)
        except Refused:
            # A store from a backup repeats key IDs that the server has. The next ones are new.
            await self._mark_published()
            raise
        await self._mark_published()

    async def _mark_published(self) -> None:
        async with self._lock:
            self._machine.account.mark_keys_as_published()
            await self._store.put_account(self._machine.account)

    async def receive(self, event: Json) -> None:
        """Take one encrypted to-device event. Its ratchet step and its key are one transaction."""
        sender, key = text(event, "sender"), text(event, "content", "sender_key")
        event = event | {"content": mapping(event, "content") | {"sender_key": key}}
        async with self._lock, self._store.transaction():
            try:
                opened = await self._machine._decrypt_olm_event(ToDeviceEvent.deserialize(event))
                # A forwarded key proves nothing about who made it, and we never ask for one.
                if opened.type == EventType.ROOM_KEY and _is_consistent(opened):
                    await self._keep_room_key(opened)
            except (StoreError, OSError):  # The store's fault, not the event's.
                raise
            except Exception as error:  # mautrix raises anything at all for a malformed event.
                log.debug("unreadable to-device event", sender=sender, why=type(error).__name__)
                if isinstance(error, DecryptionError) and not self._broken.full():
                    self._broken.put_nowait((sender, key))

    async def _keep_room_key(self, opened: Any) -> None:
        key = opened.content
        names = (key.room_id, key.session_key, opened.keys.ed25519, opened.sender_key)
        if str(key.algorithm) != MEGOLM or not all(name and text(name) == name for name in names):
            return
        offered = olm.InboundGroupSession(key.session_key)
        # Every member has this key. None of them may pass it off as their own, or move it.
        query = "SELECT 1 FROM crypto_megolm_inbound_session WHERE session_id=$1 AND account_id=$2"
        if await self._store.db.fetchval(query, offered.id, self._store.account_id):
            held = await self._store.get_group_session(key.room_id, offered.id)
            if (
                not held
                or held.sender_key != opened.sender_key
                or held.first_known_index <= offered.first_known_index
            ):
                return
        await self._machine._create_group_session(
            opened.sender_key, opened.keys.ed25519, key.room_id, offered.id, key.session_key, 0, 0
        )

    async def send(self, devices: Collection[Device], kind: str, content: Json) -> set[Device]:
        """The result is the devices that could be reached."""
        if not devices:
            return set()
        await self._open(
            [each for each in devices if not await has_channel(self._store, each.identity_key)]
        )
        account = self._machine.account
        payload = {
            "type": kind,
            "content": content,
            "sender": self._session.user,
            "sender_device": self._session.device,
            "keys": {"ed25519": account.signing_key},
            "sender_device_keys": await self._own_device_keys(),
        }
        messages = {}
        async with self._lock, self._store.transaction():
            for device in devices:
                if channel := await self._store.get_latest_session(device.identity_key):
                    to = {
                        "recipient": device.user_id,
                        "recipient_keys": {"ed25519": device.signing_key},
                    }
                    sealed = channel.encrypt(encode(payload | to).decode())
                    await self._store.update_session(device.identity_key, channel)
                    messages[device] = {
                        "algorithm": OLM,
                        "sender_key": account.identity_key,
                        "ciphertext": {device.identity_key: sealed.serialize()},
                    }
        await self.send_plain("m.room.encrypted", messages)
        return set(messages)

    async def _own_device_keys(self) -> Json:
        """The server's copy if it is sound: without its cross-signature we would look unsigned."""
        user, device = self._session.user, self._session.device
        ours: Json = self._machine.account.get_device_keys(user, device).serialize()
        published = await self._directory.own_device(device)
        return published if read_device(published) == read_device(ours) else ours

    async def send_plain(self, kind: str, messages: dict[Device, Json]) -> None:
        devices = list(messages)
        for start in range(0, len(devices), DEVICES_PER_REQUEST):
            by_user: Json = {}
            for device in devices[start : start + DEVICES_PER_REQUEST]:
                by_user.setdefault(device.user_id, {})[device.device_id] = messages[device]
            where = path("sendToDevice", kind, secrets.token_hex(16))
            await self._api.call("PUT", where, {"messages": by_user})

    async def _open(self, devices: Collection[Device]) -> None:
        if not devices:
            return
        wanted: Json = {}
        for device in devices:
            wanted.setdefault(device.user_id, {})[device.device_id] = KEY_TYPE
        request = {"one_time_keys": wanted, "timeout": 10_000}
        claimed = await self._api.call("POST", path("keys", "claim"), request)
        async with self._lock, self._store.transaction():
            for device in devices:
                offered = mapping(claimed, "one_time_keys", device.user_id, device.device_id)
                key = mapping(next(iter(offered.values()), None))
                if not is_signed(key, device.user_id, device.device_id, device.signing_key):
                    continue
                try:
                    channel = self._machine.account.new_outbound_session(
                        device.identity_key, text(key, "key")
                    )
                except (olm.OlmSessionError, ValueError):
                    continue
                await self._store.add_session(device.identity_key, channel)

    async def mend(self) -> None:
        """For ever: open a new channel to each device whose messages cannot be read."""
        while True:
            user, key = await self._broken.get()
            if time.monotonic() < self._mended.get(key, 0):
                continue
            try:
                keys = await self._directory.fresh(user)
                if devices := [device for device in keys.devices if device.identity_key == key]:
                    self._mended[key] = time.monotonic() + MEND_INTERVAL
                    await self._open(devices)
                    await self.send(devices, "m.dummy", {})
            except Refused as error:
                log.debug("could not mend an Olm channel", user=user, why=str(error))

"""People's devices, as far as their signatures prove them.

Every chain is checked from one answer of the server: master key, self-signing key, device.
Nothing is kept on disk, so no signature outlives the key that made it.
"""

import asyncio
import math
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import olm
from mautrix.crypto.signature import canonical_json

from mxfleet.matrix.api import Api, path
from mxfleet.matrix.fields import Json, mapping, text, texts

RETRY_UNREACHABLE = 30.0


@dataclass(frozen=True)
class Device:
    user_id: str
    device_id: str
    identity_key: str  # Curve25519.
    signing_key: str  # Ed25519.


@dataclass(frozen=True)
class Keys:
    master: str = ""
    devices: frozenset[Device] = frozenset()
    cross_signed: frozenset[Device] = frozenset()


def is_signed(value: Json, user: str, key_name: str, key: str) -> bool:
    signature = text(value, "signatures", user, f"ed25519:{key_name}")
    if len(signature) != 86 or len(key) != 43:
        return False
    signed = {name: part for name, part in value.items() if name not in ("signatures", "unsigned")}
    try:
        olm.ed25519_verify(key, canonical_json(signed), signature)
    except (olm.OlmVerifyError, ValueError):
        return False
    return True


def _cross_signing_key(value: Json, user: str, usage: str) -> str:
    keys = mapping(value, "keys")
    if len(keys) != 1 or text(value, "user_id") != user or usage not in texts(value, "usage"):
        return ""
    (name,) = keys
    key = text(keys, name)
    return key if name == f"ed25519:{key}" and len(key) == 43 else ""


def read_keys(answer: Json, user: str) -> Keys:
    """What an answer to `/keys/query` proves about one user."""
    master = _cross_signing_key(mapping(answer, "master_keys", user), user, "master")
    claimed = mapping(answer, "self_signing_keys", user)
    signer = _cross_signing_key(claimed, user, "self_signing")
    if not is_signed(claimed, user, master, master):
        signer = ""
    devices, cross_signed = set(), set()
    for name, value in mapping(answer, "device_keys", user).items():
        device = Device(
            user,
            name,
            identity_key=text(value, "keys", f"curve25519:{name}"),
            signing_key=text(value, "keys", f"ed25519:{name}"),
        )
        if (
            (text(value, "user_id"), text(value, "device_id")) == (user, name)
            and len(device.identity_key) == 43
            and is_signed(value, user, name, device.signing_key)
        ):
            devices.add(device)
            if is_signed(value, user, signer, signer):
                cross_signed.add(device)
    return Keys(master, frozenset(devices), frozenset(cross_signed))


class Directory:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[str, tuple[Keys, float]] = {}  # With the time until which they hold.
        self._changes = 0

    def forget(self, users: Iterable[str] | None = None) -> None:
        for user in list(self._known) if users is None else users:
            self._known.pop(user, None)
            self._changes += 1

    async def fresh(self, user: str) -> Keys:
        return (await self._fetch([user]))[user]

    async def of(self, users: Collection[str]) -> list[Keys]:
        """As of the last sync."""
        now = time.monotonic()
        held = {user: self._known.get(user, (Keys(), 0.0)) for user in users}
        found = {user: keys for user, (keys, until) in held.items() if until > now}
        if missing := [user for user in users if user not in found]:
            found |= await self._fetch(missing)
        return list(found.values())

    async def query(self, users: Collection[str]) -> Json:
        request = {"device_keys": {user: [] for user in users}, "timeout": 10_000}
        return mapping(await self._api.call("POST", path("keys", "query"), request))

    async def _fetch(self, users: Collection[str]) -> dict[str, Keys]:
        changes = self._changes
        answer = await self.query(users)
        found = {}
        for user in users:
            found[user] = read_keys(answer, user)
            # A change that was announced meanwhile may be missing from this answer.
            if changes == self._changes:
                unreachable = user.partition(":")[2] in mapping(answer, "failures")
                until = time.monotonic() + RETRY_UNREACHABLE if unreachable else math.inf
                self._known[user] = found[user], until
            await asyncio.sleep(0)  # A large room has thousands of signatures.
        return found

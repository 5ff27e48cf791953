"""Cross-signs an agent's device. The caller must keep the agent stopped meanwhile."""

from pathlib import Path

from mxfleet.matrix.account.session import Session
from mxfleet.matrix.crypto.cross_signing import reset_identity, sign_device, stored_recovery_key
from mxfleet.matrix.crypto.database import open_crypto_database
from mxfleet.matrix.crypto.device_keys import DeviceKeyCache
from mxfleet.matrix.crypto.encryption import open_encryption
from mxfleet.matrix.crypto.machine import load_machine
from mxfleet.store.kv import KVStore


async def verify_device(
    session: Session, folder: Path, notes: KVStore, password: str, *, reset: bool
) -> str:
    """Sign the device. Return the recovery key, or "" if another client created the identity."""
    key_cache = DeviceKeyCache(session.api, session.user)
    async with open_encryption(session, key_cache, folder, notes):
        # This publishes the device as a normal start does, where a signing failure is only logged.
        pass
    async with open_crypto_database(folder, notes) as database:
        machine = await load_machine(session, database, notes)
        if reset:
            await reset_identity(session, machine, notes, password)
        await sign_device(session, machine, key_cache, notes, password)
    return await stored_recovery_key(session.user, await key_cache.fresh(session.user), notes)

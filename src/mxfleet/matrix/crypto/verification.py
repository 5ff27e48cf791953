"""Signs an agent's device while the agent is down. The caller sees to it that it stays down."""

from pathlib import Path

from mxfleet.matrix.account.session import Session
from mxfleet.matrix.crypto.cross_signing import kept_recovery_key, reset_identity, sign_device
from mxfleet.matrix.crypto.database import open_crypto_database
from mxfleet.matrix.crypto.device_keys import Directory
from mxfleet.matrix.crypto.encryption import open_encryption
from mxfleet.matrix.crypto.machine import load_machine
from mxfleet.store.kv import Notes


async def verify_device(
    session: Session, folder: Path, notes: Notes, password: str, *, reset: bool
) -> str:
    """The result is the recovery key, or empty if the identity was made elsewhere."""
    directory = Directory(session.api, session.user)
    async with open_encryption(session, directory, folder, notes):
        pass  # It publishes the device as a start does, which only logs a failure to sign it.
    async with open_crypto_database(folder, notes) as database:
        machine = await load_machine(session, database, notes)
        if reset:
            await reset_identity(session, machine, notes, password)
        await sign_device(session, machine, directory, notes, password)
    return await kept_recovery_key(session.user, await directory.fresh(session.user), notes)

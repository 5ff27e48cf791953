"""Has this device signed by its account's identity, which is made if there is none."""

import json

import structlog
from mautrix.crypto.cross_signing_key import CrossSigningSeeds
from mautrix.types import SerializerError

from mxfleet.matrix.api import AccountError, Refused
from mxfleet.matrix.crypto.directory import Directory, Keys
from mxfleet.matrix.crypto.machine import Machine
from mxfleet.matrix.fields import mapping, text
from mxfleet.matrix.session import Session, note, password_auth
from mxfleet.store.notes import Notes

log = structlog.get_logger()


async def cross_sign(
    session: Session, machine: Machine, directory: Directory, notes: Notes
) -> None:
    """Never replaces an identity. A crash at any point is made good by the next call."""
    user = session.user
    keys = await directory.fresh(user)
    kept = await notes.get(note(user, "seeds"))
    seeds = CrossSigningSeeds(*map(bytes.fromhex, json.loads(kept))) if kept else None
    ours = seeds is not None and seeds.to_keys().master_key.public_key == keys.master
    machine.account.shared = True
    try:
        if not keys.master or (ours and not await notes.get(note(user, "recovery_key"))):
            await _create(user, machine, notes, seeds or CrossSigningSeeds.generate())
        elif _is_signed(keys, session):
            return
        elif ours:
            machine._import_cross_signing_keys(seeds)
            await machine.sign_own_device(machine.own_identity)
        elif session.account.recovery_key:
            await _recover(session, machine, directory)
        else:
            log.warning(
                "this device is not cross-signed, so clients will show a warning on its messages",
                device=session.device,
                mend="put the account's recovery key in matrix.encryption.recovery_key",
            )
    except Refused as error:
        log.warning("this device could not be cross-signed", why=str(error), mend=_mend(error))


async def reset_identity(session: Session, machine: Machine, notes: Notes) -> None:
    """Replace the account's identity. Everyone who had trusted it is warned by their client."""
    seeds = CrossSigningSeeds.generate()
    try:
        await machine._publish_cross_signing_keys(seeds.to_keys(), password_auth(session.account))
    except Refused as error:
        raise AccountError(f"The identity was not reset ({error}): {_mend(error)}.") from None
    await _create(session.user, machine, notes, seeds)


async def _create(user: str, machine: Machine, notes: Notes, seeds: CrossSigningSeeds) -> None:
    kept = json.dumps([seed.hex() for seed in seeds])
    await notes.change({note(user, "seeds"): kept, note(user, "recovery_key"): None})
    recovery_key = await machine.generate_recovery_key(seeds=seeds)
    await notes.change({note(user, "recovery_key"): recovery_key})
    log.info("made a cross-signing identity, and signed this device with it")


async def _recover(session: Session, machine: Machine, directory: Directory) -> None:
    try:
        await machine.verify_with_recovery_key("".join(session.account.recovery_key.split()))
        signed = _is_signed(await directory.fresh(session.user), session)
    except (ValueError, SerializerError, Refused):
        signed = False
    if not signed:
        raise AccountError(
            f"matrix.encryption.recovery_key does not unlock the identity of {session.user}. Give "
            "the account's current recovery key (not its passphrase), or none to run unsigned."
        )


def _is_signed(keys: Keys, session: Session) -> bool:
    return any(device.device_id == session.device for device in keys.cross_signed)


def _mend(error: Refused) -> str:
    for stage in mapping(error.body, "params").values():
        if url := text(stage, "url"):
            return f"approve it at {url}, then try again"
    return "set up encryption for the account in a client, and give the agent its recovery key"

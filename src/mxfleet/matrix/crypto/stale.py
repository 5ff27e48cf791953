"""Olm channels from a backup: still read, but no longer written to.

Their ratchets have turned since. The other end has used up the keys that we would write with, so
it could not read our room keys, and nor, then, our messages.
"""

from datetime import datetime

from mautrix.crypto import PgCryptoStore
from mautrix.util.async_db import Database

from mxfleet.store.kv import Notes
from mxfleet.store.restores import STALE_CHANNELS

# mautrix keeps local times, so those from another machine cannot be compared with the restore's.
_LONG_AGO = datetime(2000, 1, 1)


async def retire_restored_channels(database: Database, notes: Notes) -> None:
    if await notes.get(STALE_CHANNELS):
        query = "UPDATE crypto_olm_session SET created_at=$1, last_decrypted=$2"
        await database.execute(query, _LONG_AGO, _LONG_AGO)
        await notes.change({STALE_CHANNELS: None})


async def has_channel(store: PgCryptoStore, identity_key: str) -> bool:
    channel = await store.get_latest_session(identity_key)
    return channel is not None and channel.creation_time != _LONG_AGO

"""Adapts mautrix's Olm machine to use our API client and to start no background tasks."""

import logging
import secrets
from typing import Any

import olm
from mautrix.api import HTTPAPI
from mautrix.client import Client
from mautrix.crypto import OlmMachine, PgCryptoStore
from mautrix.util.async_db import Database

from mxfleet.matrix.account.session import Session, note
from mxfleet.matrix.api import AccountError, Api
from mxfleet.store.kv import KVStore

# mautrix logs plaintext at its lowest levels, and we log the failures ourselves.
logging.getLogger("mau").setLevel(logging.ERROR)


class _Requests(HTTPAPI):  # type: ignore[misc]
    def __init__(self, api: Api) -> None:
        super().__init__(api.homeserver, client_session=api.http)
        self._api = api

    async def request(self, method: object, path: object, content: Any = None, **_: object) -> Any:
        body = content.serialize() if hasattr(content, "serialize") else content
        return await self._api.call(str(method), f"/{str(path).lstrip('/')}", body)


class Machine(OlmMachine):  # type: ignore[misc]
    """mautrix's `OlmMachine`, without its automatic session repair."""

    async def _unwedge_session(self, sender: str, sender_key: str) -> None:
        """Do nothing.

        mautrix would start a task with no owner; `OlmSessions.repair` does the work.
        """


async def load_machine(session: Session, database: Database, notes: KVStore) -> Machine:
    """Load the device's keys. They are stored by device, so a new login never uses old keys."""
    name = note(session.user, "pickle_key")
    pickle_key = session.account.pickle_key or await notes.get(name)
    if not pickle_key:
        pickle_key = secrets.token_urlsafe(32)
        await notes.change({name: pickle_key})
    store = PgCryptoStore(f"{session.user}/{session.device}", pickle_key, database)
    client = Client(mxid=session.user, device_id=session.device, api=_Requests(session.api))
    machine = Machine(client, store, state_store=None)
    try:
        await machine.load()
    except olm.OlmAccountError:
        raise AccountError(
            f"The pickle key does not open the keys of device {session.device}. Set "
            "matrix.encryption.pickle_key back to what it was (empty, if it was not set), or move "
            "the agent's crypto store away and sign in as a new device."
        ) from None
    return machine

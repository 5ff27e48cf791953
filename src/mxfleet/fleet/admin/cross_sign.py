"""Cross-signs an agent's device for an operator."""

import asyncio
from dataclasses import dataclass, field

from mxfleet import net
from mxfleet.config import Fleet
from mxfleet.core.values.settings import MatrixAccount
from mxfleet.fleet.cluster.exclusive_access import borrow_agent
from mxfleet.matrix.account.session import Session
from mxfleet.matrix.account.sign_in import reach
from mxfleet.matrix.api import AccountError, Refused, Unavailable
from mxfleet.matrix.crypto.verification import verify_device
from mxfleet.store.database import Database
from mxfleet.store.kv import Notes

PATIENCE = 60


@dataclass(frozen=True)
class Verified:
    device: str
    recovery_key: str = field(repr=False)  # Empty if the identity was made elsewhere.


async def verify(
    fleet: Fleet,
    agent_id: str,
    account: MatrixAccount,
    database: Database,
    password: str,
    *,
    reset: bool,
) -> Verified:
    """The password only answers a server that asks, so the device is the one that a start uses."""
    folder = fleet.data / "agents" / agent_id
    async with borrow_agent(fleet.data, agent_id, database) as own, net.session() as http:
        notes = Notes(own, agent_id)
        session = Session(account, http, notes)
        try:
            async with asyncio.timeout(PATIENCE):
                await session.recall()
                await reach(http, session.api.homeserver, session.user)
                await session.start()
                key = await verify_device(session, folder, notes, password, reset=reset)
        except (TimeoutError, Refused, Unavailable) as error:
            raise AccountError(f"{str(error) or 'The homeserver stopped answering'}.") from None
    return Verified(session.device, key)

"""Cross-signs an agent's device for an operator."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from mxfleet import net
from mxfleet.core.values.settings import MatrixAccount
from mxfleet.fleet.cluster.exclusive_access import borrow_agent
from mxfleet.matrix.account.session import Session
from mxfleet.matrix.account.sign_in import reach
from mxfleet.matrix.api import AccountError, Refused, Unavailable
from mxfleet.matrix.crypto.verification import verify_device
from mxfleet.store.database import Database
from mxfleet.store.kv import KVStore

VERIFY_TIMEOUT = 60


@dataclass(frozen=True)
class Verified:
    """A cross-signed device, and the recovery key of its account."""

    device: str
    recovery_key: str = field(repr=False)  # Empty if the identity was made elsewhere.


async def verify(
    data: Path, agent_id: str, account: MatrixAccount, db: Database, password: str, reset: bool
) -> Verified:
    """Cross-sign a stopped agent's device, creating or resetting its identity if needed.

    The password is used only if the server asks for it. It is not used to log in, so the signed
    device is the one that the agent uses.
    """
    folder = data / "agents" / agent_id
    async with borrow_agent(data, agent_id, db) as leased, net.session() as http:
        notes = KVStore(leased, agent_id)
        session = Session(account, http, notes)
        try:
            async with asyncio.timeout(VERIFY_TIMEOUT):
                await session.recall()
                await reach(http, session.api.homeserver, session.user)
                await session.start()
                key = await verify_device(session, folder, notes, password, reset=reset)
        except (TimeoutError, Refused, Unavailable) as error:
            raise AccountError(f"{str(error) or 'The homeserver stopped answering'}.") from None
    return Verified(session.device, key)

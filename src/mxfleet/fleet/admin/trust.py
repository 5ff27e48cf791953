"""Looks up an identity for an operator. It opens no crypto store, so agents may be running."""

import asyncio

from mxfleet import net
from mxfleet.core.values.agent import Agent
from mxfleet.fleet.admin.errors import ControlError
from mxfleet.matrix import AccountError
from mxfleet.matrix.account.session import Session
from mxfleet.matrix.api import Unavailable
from mxfleet.matrix.crypto.device_keys import DeviceKeyCache
from mxfleet.store import identities
from mxfleet.store.database import Database
from mxfleet.store.kv import KVStore

LOOKUP_TIMEOUT = 15


async def look_up(agent: Agent, user: str, database: Database) -> tuple[str, str]:
    """Return a person's pinned master key (empty if there is none) and their current one."""
    if not agent.matrix:
        raise ControlError(f"{agent.id} has no matrix section; name an agent that has one")
    try:
        async with asyncio.timeout(LOOKUP_TIMEOUT), net.session() as http:
            session = Session(agent.matrix, http, KVStore(database, agent.id))
            await session.start()
            keys = await DeviceKeyCache(session.api).fresh(user)
    except TimeoutError:
        raise ControlError(f"{agent.matrix.homeserver} does not answer; try again") from None
    except (AccountError, Unavailable) as error:
        raise ControlError(str(error)) from None
    if not keys.current:
        raise ControlError(f"the homeserver of {user} does not answer; try again")
    if not keys.master:
        raise ControlError(f"{user} has no identity to trust; they must set up cross-signing first")
    pin = await identities.find(database, user)
    return pin.key if pin else "", keys.master

"""Looks up an identity for an operator. It opens no crypto store, so agents may be running."""

import asyncio

from mxfleet import net
from mxfleet.core.values.agent import Agent
from mxfleet.matrix import AccountError
from mxfleet.matrix.account.session import Session
from mxfleet.matrix.api import Unavailable
from mxfleet.matrix.crypto.device_keys import Directory
from mxfleet.store import identities
from mxfleet.store.database import Database
from mxfleet.store.kv import Notes

PATIENCE = 15


class CannotLookUp(Exception):
    pass


async def look_up(agent: Agent, user: str, database: Database) -> tuple[str, str]:
    """The master key that is pinned for a person, if any, and the one that they have now."""
    if not agent.matrix:
        raise CannotLookUp(f"{agent.id} has no matrix section; name an agent that has one")
    try:
        async with asyncio.timeout(PATIENCE), net.session() as http:
            session = Session(agent.matrix, http, Notes(database, agent.id))
            await session.start()
            keys = await Directory(session.api).fresh(user)
    except TimeoutError:
        raise CannotLookUp(f"{agent.matrix.homeserver} does not answer; try again") from None
    except (AccountError, Unavailable) as error:
        raise CannotLookUp(str(error)) from None
    if not keys.current:
        raise CannotLookUp(f"the homeserver of {user} does not answer; try again")
    if not keys.master:
        raise CannotLookUp(f"{user} has no identity to trust; they must set up cross-signing first")
    pin = await identities.find(database, user)
    return pin.key if pin else "", keys.master

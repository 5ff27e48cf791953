"""An agent's token, device keys and signature."""

import asyncio

from mxfleet.core.findings import Finding
from mxfleet.core.settings import MatrixAccount
from mxfleet.fleet.borrowing import borrow_agent
from mxfleet.fleet.lock import AlreadyRunning
from mxfleet.fleet.shared import Shared
from mxfleet.matrix import AccountError, checkup
from mxfleet.matrix.api import Refused, Unavailable
from mxfleet.matrix.session import Session
from mxfleet.matrix.signing_in import Login
from mxfleet.store.notes import Notes

LOGIN_PATIENCE = 15


async def check_account(agent_id: str, account: MatrixAccount, shared: Shared) -> list[Finding]:
    session = Session(account, shared.http, Notes(shared.database, agent_id))
    try:
        login = await checkup.working_login(session)
        if not login and account.password:
            login = await _log_in(agent_id, account, shared)
    except (AccountError, Unavailable) as error:
        return [Finding(checkup.TOKEN, "failed", str(error))]
    except (TimeoutError, AlreadyRunning):
        why = "It has yet to log in. The homeserver may be limiting logins: try again later."
        return [Finding(checkup.TOKEN, "warning", why)]
    token = checkup.judge_token(agent_id, session, login)
    if not (login and token.status == "ok" and account.encryption):
        return [token]
    try:
        keys = await checkup.published_keys(session, login)
        stored = await _stored_key(agent_id, session, login.device, shared)
    except (AccountError, Refused) as error:
        return [token, Finding(checkup.KEYS, "failed", str(error))]
    return [token, *checkup.judge_keys(agent_id, login.device, keys, stored)]


async def _log_in(agent_id: str, account: MatrixAccount, shared: Shared) -> Login:
    """The session is kept for the agent: a server allows few logins, and its start needs one."""
    async with borrow_agent(shared.fleet.data, agent_id, shared.database) as own:
        session = Session(account, shared.http, Notes(own, agent_id))
        await asyncio.wait_for(session.start(), LOGIN_PATIENCE)
    return Login(session.user, session.device, session.api.token)


async def _stored_key(agent_id: str, session: Session, device: str, shared: Shared) -> str | None:
    """None if the agent is running."""
    data = shared.fleet.data
    folder = data / "agents" / agent_id
    if not (shared.database.shared or (folder / "crypto.db").exists()):
        return ""
    try:
        async with borrow_agent(data, agent_id, shared.database) as own:
            return await checkup.stored_key(session, device, folder, Notes(own, agent_id))
    except AlreadyRunning:
        return None

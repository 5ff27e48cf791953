"""An agent's token, device keys and signature."""

from mxfleet.core.findings import Finding
from mxfleet.core.settings import MatrixAccount
from mxfleet.fleet.borrowing import borrow_agent
from mxfleet.fleet.lock import AlreadyRunning
from mxfleet.fleet.shared import Shared
from mxfleet.matrix import AccountError, checkup
from mxfleet.matrix.api import Refused
from mxfleet.matrix.session import Session
from mxfleet.store.notes import Notes


async def check_account(agent_id: str, account: MatrixAccount, shared: Shared) -> list[Finding]:
    session = Session(account, shared.http, Notes(shared.database, agent_id))
    token, login = await checkup.check_token(session, agent_id)
    if not (login and account.encryption):
        return [token]
    try:
        keys = await checkup.published_keys(session, login)
        stored = await _stored_key(agent_id, session, login.device, shared)
    except (AccountError, Refused) as error:
        return [token, Finding(checkup.KEYS, "failed", str(error))]
    return [token, *checkup.judge_keys(agent_id, login.device, keys, stored)]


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

"""The caller of a tool, and the checks that calls, votes and chat commands share."""

from dataclasses import dataclass

from mxfleet.core.text.units import duration
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.people import SenderType, Trust
from mxfleet.core.values.tool_calls import Reason, Refuse
from mxfleet.core.wording import gate as say
from mxfleet.core.wording.matrix import KEYS_UNREACHABLE


@dataclass(frozen=True)
class Caller:
    """Who makes a call, and what is currently known about them."""

    user: str
    rooms: frozenset[str] = frozenset()  # The names of the room that they ask in.
    device: str = ""
    trust: Trust = Trust.PLAIN
    identity_changed: bool = False
    age: float = 0
    by_model: bool = False
    relayed: bool = False  # Through another agent.
    before_restore: bool = False  # They asked before a backup was restored.

    @property
    def sender_type(self) -> SenderType:
        """What kind of sender the caller is."""
        return SenderType.of(self.user)


def check_access(agent: Agent, caller: Caller) -> Refuse | None:
    """Refuse someone whom `access` keeps out of this room."""
    access = agent.access
    if caller.sender_type.in_matrix and not (
        access.admits(caller.user) and access.admits_room(caller.rooms)
    ):
        return Refuse(Reason.NO_ACCESS, say.NO_ACCESS(agent.language, user=caller.user))
    return None


def check_age(agent: Agent, caller: Caller, line: str) -> Refuse | None:
    """Refuse a request that is older than `ssh.max_age`."""
    if caller.age <= agent.ssh.max_age:
        return None
    age, limit = duration(caller.age), duration(agent.ssh.max_age)
    why = say.TOO_OLD(agent.language, line=line[:200], age=age, limit=limit)
    return Refuse(Reason.TOO_OLD, why)


def check_trust(agent: Agent, caller: Caller) -> Refuse | None:
    """Refuse a caller whose device does not meet `ssh.trust`."""
    why = _distrust(agent, caller)
    return Refuse(Reason.UNTRUSTED, why) if why else None


def _distrust(agent: Agent, caller: Caller) -> str | None:
    language, wanted = agent.language, agent.ssh.trust
    if wanted == "any" or not caller.sender_type.in_matrix:
        return None
    if caller.trust is Trust.PLAIN:
        return say.NOT_ENCRYPTED(language)
    if caller.trust is Trust.UNREACHABLE:
        return KEYS_UNREACHABLE(language, server=caller.user.partition(":")[2])
    if wanted == "cross_signed" and caller.identity_changed:
        command = f"mxfleet trust {agent.id} {caller.user}"
        return say.IDENTITY_CHANGED(language, user=caller.user, command=command)
    if caller.trust is Trust.UNSIGNED and wanted != "encrypted":
        return say.UNSIGNED_DEVICE(language, device=caller.device)
    known = caller.trust in (Trust.CROSS_SIGNED, Trust.UNSIGNED)
    return None if known else say.UNKNOWN_DEVICE(language)

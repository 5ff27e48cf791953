"""A snapshot of the fleet: everything that the dashboard reads from the database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mxfleet.core.policy.budget import Spending
from mxfleet.core.values.incident import State
from mxfleet.fleet.admin.status import AgentView, LauncherView

DAYS = 14  # Days of spending history.
MINUTES = 60  # Minutes of turn counts.
MAX_AUDIT_ENTRIES = 1000


@dataclass(frozen=True)
class Request:
    """A request that is waiting for approval, with its text masked."""

    code: str
    agent: str
    user: str
    room: str
    targets: str
    command: str
    expires_at: float
    missing: int
    approvers: str  # The approvers who have not approved yet.
    agreed: str = ""
    by_model: bool = False
    diff: str = ""
    plan: str = ""  # A rollout's steps, hosts and rules.


@dataclass(frozen=True)
class RolloutView:
    """A rollout that is in progress or has halted, with its text masked."""

    state: Literal["running", "halted"]
    since: float
    agent: str
    command: str
    progress: str  # Counts of hosts.
    control: str  # The chat command that stops or resumes it, if there is one.


@dataclass(frozen=True)
class AuditEntry:
    """An entry of the audit log, with its text masked."""

    number: int
    time: str
    agent: str
    event: str
    result: str = ""
    user: str = ""
    target: str = ""
    command: str = ""
    more: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Snapshot:
    """The state of the fleet at one time."""

    at: float
    agents: tuple[AgentView, ...] = ()
    launchers: tuple[LauncherView, ...] = ()
    shared: bool = False
    startable: frozenset[str] = frozenset()
    problems: tuple[str, ...] = ()  # Errors in the agents' configs.
    waiting: tuple[Request, ...] = ()
    rollouts: tuple[RolloutView, ...] = ()
    alerts: Mapping[str, Mapping[State, int]] = field(default_factory=dict)  # Open, by agent.
    audit: tuple[AuditEntry, ...] = ()
    spent: Mapping[str, Sequence[Spending]] = field(default_factory=dict)  # By day.
    turns: Mapping[str, Sequence[int]] = field(default_factory=dict)  # By minute.

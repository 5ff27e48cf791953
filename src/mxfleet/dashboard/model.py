"""All that the dashboard knows, what can happen to it, and what it can ask to have done."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mxfleet.core.policy.budget import Spending
from mxfleet.fleet.admin.control import Action
from mxfleet.fleet.admin.status import AgentView, LauncherView

DAYS = 14
MINUTES = 60
AUDITED = 1000
LOGGED = 1000
STALE = 5.0

Page = Literal["menu", "agents", "agent", "approvals", "audit", "spend", "logs", "server", "text"]
Source = Literal["config", "database", "log"]


@dataclass(frozen=True)
class Waiting:
    code: str
    agent: str
    user: str
    room: str
    targets: str
    command: str
    expires_at: float
    missing: int
    approvers: str  # Those who may still agree.
    agreed: str = ""
    by_model: bool = False
    diff: str = ""


@dataclass(frozen=True)
class Audited:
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
    at: float
    agents: tuple[AgentView, ...] = ()
    launchers: tuple[LauncherView, ...] = ()
    shared: bool = False
    startable: frozenset[str] = frozenset()
    problems: tuple[str, ...] = ()  # With the agents' configs.
    waiting: tuple[Waiting, ...] = ()
    audit: tuple[Audited, ...] = ()
    spent: Mapping[str, Sequence[Spending]] = field(default_factory=dict)  # By day.
    turns: Mapping[str, Sequence[int]] = field(default_factory=dict)  # By minute.


@dataclass(frozen=True)
class Steer:
    action: Action
    ids: tuple[str, ...]


@dataclass(frozen=True)
class Launch:
    """Acts on this folder's launcher."""

    action: Action


@dataclass(frozen=True)
class Reload:
    pass


@dataclass(frozen=True)
class Follow:
    agent: str | None  # "" is the whole log, and None no log.


@dataclass(frozen=True)
class Quit:
    pass


Order = Steer | Launch | Reload
Intent = Order | Follow | Quit


@dataclass(frozen=True)
class Pressed:
    key: str  # A character, or a name such as "enter".


@dataclass(frozen=True)
class Resized:
    width: int
    height: int


@dataclass(frozen=True)
class Ticked:
    now: float


@dataclass(frozen=True)
class Troubled:
    source: Source
    why: str  # Empty when it is over.


@dataclass(frozen=True)
class Logged:
    agent: str
    lines: Sequence[str]
    afresh: bool = False


@dataclass(frozen=True)
class Done:
    order: Order
    text: str
    failed: bool = False


Message = Pressed | Resized | Ticked | Snapshot | Troubled | Logged | Done


@dataclass(frozen=True)
class Place:
    page: Page
    subject: str = ""  # An agent's ID, or a text's title.
    text: str = ""
    # The key of an item, not its position, so that a change in the list does not move it.
    cursor: str = ""
    filter: str = ""


@dataclass(frozen=True)
class Question:
    order: Order
    text: str


@dataclass(frozen=True)
class Model:
    trail: tuple[Place, ...] = (Place("menu"),)
    seen: Snapshot | None = None
    now: float = 0
    width: int = 80
    height: int = 24
    troubles: Mapping[Source, str] = field(default_factory=dict)
    log: tuple[tuple[int, str], ...] = ()  # Numbered lines.
    typing: bool = False
    question: Question | None = None
    pending: tuple[Order, ...] = ()
    outcomes: tuple[tuple[float, Done], ...] = ()
    notice: Done | None = None
    leaving: bool = False

    @property
    def place(self) -> Place:
        return self.trail[-1]

    @property
    def known(self) -> Snapshot:
        return self.seen or Snapshot(self.now)

    @property
    def stale(self) -> bool:
        return "database" in self.troubles or self.now - self.known.at > STALE

    def agent(self, agent_id: str) -> AgentView | None:
        return next((view for view in self.known.agents if view.id == agent_id), None)

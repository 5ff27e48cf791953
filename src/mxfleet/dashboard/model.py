"""The dashboard's state: a snapshot of the fleet, and what the user is looking at."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from mxfleet.dashboard.intents import Operation, Result
from mxfleet.dashboard.snapshot import Snapshot
from mxfleet.fleet.admin.status import AgentView

MAX_LOG_LINES = 1000
STALE_AFTER = 5.0  # Seconds.

Page = Literal["menu", "agents", "agent", "approvals", "audit", "spend", "logs", "server", "text"]
Source = Literal["config", "database", "log"]


@dataclass(frozen=True)
class OpenPage:
    """An open page, with its cursor and filter."""

    page: Page
    subject: str = ""  # An agent's ID, or a text's title.
    text: str = ""
    # The selected item's key. Unlike a position, it stays right when the list changes.
    cursor: str = ""
    filter: str = ""


@dataclass(frozen=True)
class Question:
    """An operation that the user must confirm, and the question to show."""

    operation: Operation
    text: str


@dataclass(frozen=True)
class Model:
    """The whole state of the dashboard."""

    stack: tuple[OpenPage, ...] = (OpenPage("menu"),)
    snapshot: Snapshot | None = None
    now: float = 0
    width: int = 80
    height: int = 24
    errors: Mapping[Source, str] = field(default_factory=dict)  # "" if the source works.
    log: tuple[tuple[int, str], ...] = ()  # Numbered lines.
    typing: bool = False
    question: Question | None = None
    pending: tuple[Operation, ...] = ()
    results: tuple[tuple[float, Result], ...] = ()
    notice: Result | None = None
    quitting: bool = False

    @property
    def current(self) -> OpenPage:
        """The page that is shown."""
        return self.stack[-1]

    @property
    def fleet(self) -> Snapshot:
        """The latest snapshot, or an empty one if none has been read yet."""
        return self.snapshot or Snapshot(self.now)

    @property
    def stale(self) -> bool:
        """Whether the snapshot may be out of date."""
        return bool(self.errors.get("database")) or self.now - self.fleet.at > STALE_AFTER

    def agent(self, agent_id: str) -> AgentView | None:
        """Find an agent in the latest snapshot."""
        return next((view for view in self.fleet.agents if view.id == agent_id), None)

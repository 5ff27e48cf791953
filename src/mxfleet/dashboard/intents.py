"""What the dashboard can ask the app to do, and how an operation ended."""

from dataclasses import dataclass

from mxfleet.fleet.admin.control import Action


@dataclass(frozen=True)
class AgentAction:
    """Start, stop, restart or kill these agents."""

    action: Action
    ids: tuple[str, ...]


@dataclass(frozen=True)
class LauncherAction:
    """Start, stop, restart or kill this folder's launcher."""

    action: Action


@dataclass(frozen=True)
class Reload:
    """Make the launchers reload the configs."""


@dataclass(frozen=True)
class FollowLog:
    """Change which log is followed."""

    agent: str | None  # "" follows the whole log, and None stops following.


@dataclass(frozen=True)
class Quit:
    """Close the dashboard."""


Operation = AgentAction | LauncherAction | Reload
Intent = Operation | FollowLog | Quit


@dataclass(frozen=True)
class Result:
    """How an operation ended, as text for the user."""

    operation: Operation
    text: str
    failed: bool = False

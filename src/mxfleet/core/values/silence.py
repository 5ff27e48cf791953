"""Silences, and what Alertmanager says about its alerts."""

from dataclasses import dataclass

# Pairs of a name and a value. As matchers, each must be equal, and "" means an absent label.
Labels = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class ListedAlert:
    """An alert that Alertmanager lists, because it is firing."""

    labels: Labels
    silenced: bool


@dataclass(frozen=True)
class Silence:
    """A silence with exact matchers that has not expired."""

    id: str
    matchers: Labels
    comment: str
    starts: str  # As Alertmanager wrote it. With another start, an update makes a new silence.
    ends: float


@dataclass(frozen=True)
class Watch:
    """The note that makes an incident polled. It is stored before Alertmanager is changed."""

    trigger: str  # The latest `!silence`.
    at: float
    until: float
    started: str = ""  # Alertmanager's start time, if it listed all of the alerts then.

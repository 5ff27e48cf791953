"""An agent's `monitoring` section, and a webhook's escalation."""

from dataclasses import dataclass, field

from mxfleet.core.values.people import People


@dataclass(frozen=True)
class Service:
    """The HTTP API of Alertmanager or Prometheus, and how to log in to it."""

    url: str
    token: str = field(default="", repr=False)
    user: str = ""
    password: str = field(default="", repr=False)


@dataclass(frozen=True)
class Monitoring:
    """Where the agent silences alerts and gets graphs, and who may ask it to."""

    alertmanager: Service | None = None
    prometheus: Service | None = None
    users: People = People(())


@dataclass(frozen=True)
class Escalation:
    """Whom to page if an alert has no acknowledgement after this many seconds."""

    after: float
    notify: tuple[str, ...]

"""An incident: the alerts that one message in a room stands for, and what people did about them.

These classes are stored by field name, so a new field needs a default.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

State = Literal["firing", "acknowledged", "silenced", "resolved"]
MAX_EVENTS = 500  # Beyond this, an incident keeps its first and its latest events.


@dataclass(frozen=True)
class Member:
    """One alert of an incident."""

    labels: Mapping[str, str]  # Exactly as they were sent, so mask them before they are shown.
    starts: float
    firing: bool = True
    fingerprint: str = ""


@dataclass(frozen=True)
class Event:
    """Something that happened to an incident."""

    kind: Literal[
        "fired", "changed", "paged", "acknowledged", "silenced", "unsilenced", "resolved", "closed"
    ]
    at: float
    people: tuple[str, ...] = ()  # Who did it, or who was paged.
    text: str = ""  # Plain and masked: a note, a reason, or what changed.
    until: float = 0  # When an acknowledgement or a silence ends.
    trigger: str = ""  # The command that caused it, so that a retry does not repeat it.


@dataclass(frozen=True)
class Incident:
    """One alert, one Alertmanager group or one digest, from its first message to its end."""

    id: str  # The ID of the trigger that announced it.
    hook: str
    room: str
    key: str  # What the webhook finds it by when its alerts arrive again.
    title: str  # Plain, masked and short, such as "DiskFull · web1".
    text: str  # Its message, as Markdown, without the lines for `ack` and `silence`.
    alerts: tuple[Member, ...]
    query: str = ""  # The PromQL of its alerting rule, if known.
    hosts: tuple[str, ...] = ()  # The targets that the hook's `host_label` names.
    events: tuple[Event, ...] = ()
    ack: Event | None = None  # Set while it lasts.
    silence: Event | None = None
    silence_ids: tuple[str, ...] = ()  # Alertmanager's IDs.
    paging_since: float = 0  # Escalation counts from here.
    steps_fired: int = 0
    resolved_at: float | None = None
    unreported: bool = False  # It ended while some of its alerts were silenced or inhibited.
    due_at: float | None = None  # When its timer next has something to do.
    # For a group or a digest: what all of its alerts have, as it was sent.
    annotations: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    version: int = 0  # Counted by the store, to detect a concurrent change.

    @property
    def state(self) -> State:
        """The state that people see."""
        if self.resolved_at is not None:
            return "resolved"
        return "silenced" if self.silence else "acknowledged" if self.ack else "firing"

    @property
    def opened_at(self) -> float:
        """When its first alert arrived."""
        return self.events[0].at

    def after(self, event: Event) -> "Incident":
        """Return it with one more event."""
        events, half = (*self.events, event), MAX_EVENTS // 2
        kept = events if len(events) <= MAX_EVENTS else events[:half] + events[-half:]
        return replace(self, events=kept)

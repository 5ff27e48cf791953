"""Turns a notification from Alertmanager into the turns, notes and incidents to store together."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from mxfleet.core.incidents.lifecycle import Change
from mxfleet.core.values.actions import Amend, Announce
from mxfleet.core.values.incident import Incident
from mxfleet.core.values.journal import Turn
from mxfleet.core.webhooks import alertmanager, incidents
from mxfleet.core.webhooks.alert_text import describe, title
from mxfleet.core.webhooks.alertmanager import News, Notification, Posted
from mxfleet.core.webhooks.incidents import Call


@dataclass(frozen=True)
class Known:
    """What is stored about the alerts of a notification."""

    posted: Mapping[str, Posted] = field(default_factory=dict)
    undelivered: Container[str] = ()  # The triggers whose message the room refused.
    incidents: Mapping[str, Incident] = field(default_factory=dict)  # By ID.


@dataclass
class Decision:
    """What to store, in one transaction."""

    turns: list[Turn]
    notes: alertmanager.Changes
    incidents: list[Incident] = field(default_factory=list)

    def add(self, change: Change) -> None:
        """Include a change to an incident."""
        self.turns += change.turns
        self.incidents.append(change.incident)


def decide(call: Call, notification: Notification, known: Known) -> Decision:
    """Decide what a notification changes."""
    delivery, stored = call.delivery, dict(known.incidents)
    ended = {at: each.resolved_at for at, each in stored.items() if each.resolved_at is not None}
    found, notes = alertmanager.compare(
        delivery, notification, known.posted, known.undelivered, ended
    )
    decision = Decision(alertmanager.left_out(delivery, notification), notes)
    for incident in known.incidents.values():
        if incident.id in known.undelivered and incident.id not in ended:
            decision.add(incidents.abandoned(call, incident))
    changed: dict[str, Incident] = {}
    for news in found:
        if news.kind == "fired":
            change = incidents.opened(call, news)
        elif news.kind == "repeated":
            if news.trigger in stored:
                continue
            change = incidents.adopted(call, news)
        elif news.announcer in stored:
            change = incidents.resolved(call, stored[news.announcer], news)
        else:
            decision.turns.append(_resolved_alone(call, news))
            continue
        stored[change.incident.id] = changed[change.incident.id] = change.incident
        decision.turns += change.turns
    decision.incidents += changed.values()
    return decision


def _resolved_alone(call: Call, news: News) -> Turn:
    text = describe(call.delivery, news.alert, news.varying)
    action = Amend(news.announcer, text) if news.announcer else Announce(text)
    return call.delivery.turn(news.trigger, title(call.delivery, news.alert), action)

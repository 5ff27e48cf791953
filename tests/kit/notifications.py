"""Notifications from Alertmanager, decided against a store in memory."""

from dataclasses import replace

from mxfleet.core.values.agent import Agent
from mxfleet.core.webhooks import notifications
from mxfleet.core.webhooks.incidents import Backlog, Call


class Receiver:
    """Keeps the notes and incidents that a webhook would store."""

    def __init__(self, notes=(), **agent):
        self.notes, self.incidents, self.undelivered = dict(notes), {}, set()
        self.backlog = Backlog()
        self.agent = Agent("ops", **agent)

    def receive(self, delivery, notification):
        """Store a notification, and return its turns."""
        call = Call(replace(self.agent, webhooks=(delivery.hook,)), delivery, self.backlog)
        known = notifications.Known(self.notes, self.undelivered, self.incidents)
        decision = notifications.decide(call, notification, known)
        self.notes = {name: note for name, note in (self.notes | decision.notes).items() if note}
        for each in decision.incidents.values():
            self.save(each)
        return decision.turns

    def save(self, incident):
        """Store an incident, which must be based on its latest version."""
        assert self.incidents.get(incident.id, incident).version == incident.version
        self.incidents[incident.id] = replace(incident, version=incident.version + 1)

"""Changes to incidents that no alert and no person causes."""

from dataclasses import replace

from mxfleet.core.incidents import lifecycle
from mxfleet.core.incidents.lifecycle import Change
from mxfleet.core.text import markdown
from mxfleet.core.values.actions import Announce
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.incident import Event, Incident
from mxfleet.core.values.journal import Turn
from mxfleet.core.values.messages import Conversation, Message
from mxfleet.core.values.people import WEBHOOK, Sender
from mxfleet.core.wording import timeline as say


def closed(agent: Agent, incident: Incident, why: str, now: float) -> Change | None:
    """End an incident without claiming that its alerts resolved. `why` is Markdown."""
    if incident.state == "resolved":
        return None
    why = markdown.plain(why)
    text = say.CLOSED(agent.language, title=incident.title, why=why)
    ended = replace(incident, text=text, resolved_at=now)
    return lifecycle.changed(agent, ended, Event("closed", now, text=why))


def skipped(agent: Agent, incident: Incident, restored_at: float, now: float) -> Change:
    """Pass over the timers that were due before a restore, and tell the room once.

    Their pages may have been sent after the backup was made, and the alert may have ended.
    """
    while (due := incident.due_at) is not None and due <= restored_at:
        moved = lifecycle.advance(agent, incident, due, awake_since=due).incident
        incident = replace(moved, events=incident.events)
    sender, text = WEBHOOK + incident.hook, say.RESTORED(agent.language)
    trigger = f"{WEBHOOK}:restored:{incident.room}:{restored_at}"
    notice = Message(trigger, Conversation(incident.room), Sender(sender), now, "")
    return Change(incident, (Turn(notice, (Announce(text),)),))

"""The changes to an incident. Each returns the new incident and the turns that tell the room.

The two are stored in one transaction, so a page is sent once, even through a crash or a failover.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from mxfleet.core.text.units import duration
from mxfleet.core.values.actions import Action, Amend, Announce, BuiltInCommand, Follow, Reply
from mxfleet.core.values.agent import Agent, Webhook
from mxfleet.core.values.incident import Event, Incident
from mxfleet.core.values.journal import Turn
from mxfleet.core.values.messages import Conversation, Message
from mxfleet.core.values.people import WEBHOOK, Sender
from mxfleet.core.wording import Language
from mxfleet.core.wording import incidents as say

LATE_AFTER = 30.0  # A page that is later than this says so.


@dataclass(frozen=True)
class Change:
    """An incident to store, with the turns that go with it."""

    incident: Incident
    turns: tuple[Turn, ...] = ()


def hook_of(agent: Agent, incident: Incident) -> Webhook:
    """The incident's webhook in the current config, or an empty one if it has been removed."""
    found = (hook for hook in agent.webhooks if hook.name == incident.hook)
    return next(found, Webhook(incident.hook, "alertmanager", (), incident.room))


def opened(agent: Agent, incident: Incident, now: float, do: Iterable[Action] = ()) -> Change:
    """Post a new incident, with a mention of the hook's `notify`, and run `do` in its thread."""
    notify = hook_of(agent, incident).notify
    incident = replace(incident, paging_since=now).after(Event("fired", now, notify))
    announce = Announce(message(agent, incident), notify)
    turns = [_turn(incident, incident.id, now, announce, *do)]
    if incident.hosts or has_graph(agent, incident):
        context = BuiltInCommand("alert_context", incident.id)
        turns.append(in_thread(incident, "context", now, context, background=True))
    return _change(agent, incident, *turns)


def has_graph(agent: Agent, incident: Incident) -> bool:
    """Whether a graph belongs under the incident's message."""
    return bool(incident.query) and hook_of(agent, incident).graph


def changed(agent: Agent, incident: Incident, event: Event) -> Change:
    """Add the event to an incident whose fields already reflect it, and edit its message."""
    incident = incident.after(event)
    return _change(agent, incident, _edit(agent, incident, event.at))


def resolved(agent: Agent, incident: Incident, text: str, now: float) -> Change:
    """End an incident. `text` is its last message."""
    alerts = tuple(replace(each, firing=False) for each in incident.alerts)
    incident = replace(incident, text=text, alerts=alerts, resolved_at=now)
    return changed(agent, incident, Event("resolved", now))


def acknowledged(agent: Agent, incident: Incident, event: Event) -> Change:
    """Stop the escalation until the acknowledgement wears off."""
    return changed(agent, replace(incident, ack=event), event)


def silenced(agent: Agent, incident: Incident, event: Event, ids: Sequence[str]) -> Change:
    """Stop the escalation until the silence ends."""
    return changed(agent, replace(incident, silence=event, silence_ids=tuple(ids)), event)


def advance(agent: Agent, incident: Incident, now: float, awake_since: float) -> Change:
    """Do what is due: page the next step, or end an acknowledgement or a silence."""
    due, language = _next_due(agent, incident), agent.language
    if due is None or due > now:
        return _change(agent, incident)
    hook, turns = hook_of(agent, incident), []
    if holds := [each for each in (incident.ack, incident.silence) if each]:
        ack, silence = (
            e if e and e.until > now else None for e in (incident.ack, incident.silence)
        )
        if incident.silence and not silence:
            incident = replace(incident, silence_ids=()).after(Event("unsilenced", now))
        incident = replace(incident, ack=ack, silence=silence, paging_since=now)
        turns.append(_edit(agent, incident, now))
        if ack or silence:
            return _change(agent, incident, *turns)
        last = max(holds, key=lambda each: each.until)
        people = tuple(dict.fromkeys([*last.people, *hook.notify]))
        over = say.ACK_WORE_OFF if last.kind == "acknowledged" else say.SILENCE_ENDED
        text = over(language, title=incident.title)
    else:
        people = hook.escalate[incident.steps_fired].notify
        waited = duration(now - incident.paging_since)
        text = say.UNANSWERED(language, title=incident.title, duration=waited)
        incident = replace(incident, steps_fired=incident.steps_fired + 1)
    if due < awake_since or now - due > LATE_AFTER:
        text += " " + say.LATE(language, duration=duration(max(1, now - due)))
    paged = page(agent, incident, text, people, now)
    return Change(paged.incident, (*turns, *paged.turns))


def page(agent: Agent, incident: Incident, text: str, people: Sequence[str], now: float) -> Change:
    """Mention people in a new message in the incident's thread. An edit would make no sound."""
    incident = incident.after(Event("paged", now, tuple(people)))
    reply = Reply("\n".join([text, *_calling(agent, people)]), mentions=tuple(people))
    return _change(agent, incident, in_thread(incident, "page", now, reply))


def in_thread(
    incident: Incident, name: str, now: float, *actions: Action, background: bool = False
) -> Turn:
    """A turn in the incident's thread. `name` tells it apart from others of the same change."""
    trigger = f"{incident.id}:{name}:{incident.version}"
    return _turn(incident, trigger, now, Follow(incident.id, background), *actions)


def message(agent: Agent, incident: Incident) -> str:
    """The incident's message as it should read now."""
    language, lines = agent.language, [incident.text]
    if incident.state == "firing":
        lines += _calling(agent, hook_of(agent, incident).notify)
    elif incident.state != "resolved":
        lines += [hold_line(each, language) for each in (incident.ack, incident.silence) if each]
    return "\n".join(lines)


def hold_line(event: Event, language: Language) -> str:
    """Who has acknowledged or silenced an incident, and until when."""
    sentence = say.ACKNOWLEDGED if event.kind == "acknowledged" else say.SILENCED
    until = datetime.fromtimestamp(event.until, UTC)
    time = f"{until:%H:%M}" if event.until - event.at < 86400 else f"{until:%Y-%m-%d %H:%M}"
    note = f" {say.NOTE(language, text=event.text)}" if event.text else ""
    return sentence(language, user=event.people[0], time=f"{time} UTC") + note


def _calling(agent: Agent, people: Sequence[str]) -> list[str]:
    if not people:
        return []
    sentence = say.CALLING_TO_ACK if agent.monitoring.users.names else say.CALLING
    return [sentence(agent.language, people=", ".join(people))]


def _next_due(agent: Agent, incident: Incident) -> float | None:
    if incident.state == "resolved":
        return None
    if holds := [each.until for each in (incident.ack, incident.silence) if each]:
        return min(holds)
    steps = hook_of(agent, incident).escalate[incident.steps_fired :]
    return incident.paging_since + steps[0].after if steps else None


def _change(agent: Agent, incident: Incident, *turns: Turn) -> Change:
    return Change(replace(incident, due_at=_next_due(agent, incident)), turns)


def _edit(agent: Agent, incident: Incident, now: float) -> Turn:
    trigger = f"{incident.id}:edit:{incident.version}"
    return _turn(incident, trigger, now, Amend(incident.id, message(agent, incident)))


def _turn(incident: Incident, trigger: str, now: float, *plan: Action) -> Turn:
    where, sender = Conversation(incident.room), Sender(WEBHOOK + incident.hook)
    return Turn(Message(trigger, where, sender, now, incident.title), plan)

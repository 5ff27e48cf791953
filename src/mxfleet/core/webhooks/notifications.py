"""Turns a notification from Alertmanager into the turns, notes and incidents to store together."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mxfleet.core.incidents.lifecycle import Change
from mxfleet.core.values.actions import Amend, Announce
from mxfleet.core.values.incident import Incident
from mxfleet.core.values.journal import Turn
from mxfleet.core.webhooks import alertmanager, incidents, summaries, summary_text
from mxfleet.core.webhooks.alert_text import describe, title
from mxfleet.core.webhooks.alertmanager import News, Notification, Posted
from mxfleet.core.webhooks.incidents import Call
from mxfleet.core.webhooks.payloads import Delivery
from mxfleet.core.webhooks.summaries import DIGEST, GROUP

LONG_AGO = -1e9
MAX_WAIT = 20.0  # Seconds. Alerts that would wait longer for the homeserver go in a digest.
STORM_GAP = 2.0  # Seconds without a change to its digest, after which a storm may be over.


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
    incidents: dict[str, Incident] = field(default_factory=dict)  # By ID.

    def add(self, change: Change) -> None:
        """Include a change to an incident."""
        self.turns += change.turns
        self.incidents[change.incident.id] = change.incident


def keys(delivery: Delivery, notification: Notification) -> set[str]:
    """Return the keys of the notes that `decide` needs."""
    own = alertmanager.keys(delivery.hook.name, notification.alerts)
    return own | {_group_key(delivery, notification), _digest_key(delivery)}


def decide(call: Call, notification: Notification, known: Known) -> Decision:
    """Decide what a notification changes."""
    delivery, stored = call.delivery, known.incidents
    ended = {at: each.resolved_at for at, each in stored.items() if each.resolved_at is not None}
    # An alert that was only left out never ended, so its next "firing" cannot be a late copy.
    ended |= {at: LONG_AGO for at in ended if stored[at].unreported}
    found, notes = alertmanager.compare(
        delivery, notification, known.posted, known.undelivered, ended
    )
    decision = Decision(alertmanager.left_out(delivery, notification), notes)
    for incident in stored.values():
        if incident.id in known.undelivered and incident.id not in ended:
            decision.add(incidents.abandoned(call, incident))
    # After a room's upgrade, what is left to say goes to the new room.
    live = {
        at: replace(each, room=delivery.room)
        for at, each in stored.items()
        if at not in ended and at not in known.undelivered
    }
    here = {at: each for at, each in live.items() if stored[at].room == delivery.room}
    home = _home(call, notification, found, known.posted, here)
    moved = {each.trigger: home.id for each in found if home and each.kind == "fired"}
    shared, unseen = defaultdict[str, list[News]](list), list[News]()
    if home:
        live[home.id] = home
    for news in found:
        owner = live.get(moved.get(news.announcer, news.announcer))
        if news.kind == "repeated":
            if news.trigger not in live and news.trigger not in moved:
                decision.add(change := incidents.adopted(call, news))
                live[news.trigger] = change.incident
        elif home and (news.kind == "fired" or (delivery.hook.group and not news.announcer)):
            shared[home.id].append(news)
        elif news.kind == "fired":
            decision.add(change := incidents.opened(call, news))
            live[news.trigger] = change.incident
        elif owner and summaries.is_summary(owner):
            shared[owner.id].append(news)
        elif owner:
            decision.add(incidents.resolved(call, owner, news))
        elif news.announcer:
            decision.turns.append(_resolved_alone(call, news))
        else:
            unseen.append(news)
    group = GROUP + _group_key(delivery, notification)
    for at, each in shared.items():
        over = notification.ended and live[at].key == group
        decision.add(summaries.update(call, live[at], each, over))
    if home:
        _point_to(decision, home, moved, delivery.now)
    if home and moved and home.key.startswith(DIGEST) and not _digest_of(call, found, here):
        fired = [each for each in found if each.kind == "fired"]
        decision.turns += summaries.do_in_digest(call, decision.incidents[home.id], fired)
    if len(unseen) > (1 if delivery.hook.group else max(1, _space(call))):
        decision.turns += summaries.resolved_unseen(call, unseen)
    else:
        decision.turns += (_resolved_alone(call, news) for news in unseen)
    return decision


def _home(
    call: Call,
    notification: Notification,
    found: Sequence[News],
    notes: Mapping[str, Posted],
    live: Mapping[str, Incident],
) -> Incident | None:
    """The group or digest that new alerts join. None if each gets a message of its own."""
    delivery, now = call.delivery, call.delivery.now
    group, digest = _group_key(delivery, notification), _digest_key(delivery)
    current = {key: live.get(notes[key].trigger) for key in (group, digest) if key in notes}
    if delivery.hook.group and (home := current.get(group) or _digest_of(call, found, live)):
        return home
    if not (fired := [each for each in found if each.kind == "fired"]):
        return None
    crowded = (1 if delivery.hook.group else len(fired)) > _space(call)
    if (home := current.get(digest)) and summaries.is_young_digest(home, now):
        storming = crowded or call.backlog.waiting or now - home.events[-1].at < STORM_GAP
        if storming and home.state == "firing" and not summary_text.overflow(delivery, home.alerts):
            return home
    if crowded:
        return summaries.blank(call, DIGEST + digest, fired[0])
    return summaries.blank(call, GROUP + group, fired[0]) if delivery.hook.group else None


def _digest_of(call: Call, found: Sequence[News], live: Mapping[str, Incident]) -> Incident | None:
    """The digest that this group went into, if it began in a storm."""
    homes = (live.get(each.announcer or each.trigger) for each in found if call.delivery.hook.group)
    return next((each for each in homes if each and each.key.startswith(DIGEST)), None)


def _point_to(decision: Decision, home: Incident, moved: Mapping[str, str], now: float) -> None:
    """Make the notes of the new alerts, and that of a group or a new digest, name the incident."""
    for key, note in decision.notes.items():
        if note and note.trigger in moved:
            decision.notes[key] = replace(note, trigger=home.id)
    if home.key.startswith(GROUP) or not home.events:
        decision.notes[home.key.partition(":")[2]] = Posted(home.id, True, now)


def _space(call: Call) -> int:
    return call.backlog.capacity - call.backlog.waiting


def _group_key(delivery: Delivery, notification: Notification) -> str:
    return alertmanager.summary_key(delivery.hook.name, notification.group)


def _digest_key(delivery: Delivery) -> str:
    return alertmanager.summary_key(delivery.hook.name)


def _resolved_alone(call: Call, news: News) -> Turn:
    text = describe(call.delivery, news.alert, news.varying)
    action = Amend(news.announcer, text) if news.announcer else Announce(text)
    return call.delivery.turn(news.trigger, title(call.delivery, news.alert), action)

"""Decides which alerts in a notification from Alertmanager need a new post or an edit.

An alert is identified by its labels and its start time. It has one message, however often and in
whichever group it arrives, and that message is edited when it resolves. Grafana can resolve an
alert with a different start time, so a second note, keyed by the labels alone, points to the latest
alert with those labels.
"""

import hashlib
import json
from collections import ChainMap, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from mxfleet.core.values.actions import Announce
from mxfleet.core.values.journal import Turn
from mxfleet.core.webhooks.alert_text import LINKS, Alert
from mxfleet.core.webhooks.payloads import Delivery, Malformed
from mxfleet.core.wording import alerts as say

MAX_ALERTS = 20_000  # Per notification. A notice says how many more there were.
LARGEST_BODY = 64 * 2**20  # Bytes. Grafana sends up to about 4 KB for an alert.
# Seconds after an alert resolves in which "firing" is treated as a late duplicate, for example from
# a second Alertmanager.
LATE_WINDOW = 120.0
KEEP_FIRING = 30 * 86400  # Seconds since the alert was last received.
KEEP_RESOLVED = 86400
NOTICE_INTERVAL = 3600  # The same loss of alerts is reported only once in this many seconds.


@dataclass(frozen=True)
class Notification:
    """One call from Alertmanager or Grafana."""

    alerts: Sequence[Alert]
    left_out: int = 0  # Alerts dropped by the sender, or for exceeding `MAX_ALERTS`.
    group: str = ""
    ended: bool = False  # The sender says that the whole group has resolved.


@dataclass(frozen=True)
class Posted:
    """The stored note about an alert that was posted."""

    trigger: str  # The ID of the trigger that announced it.
    firing: bool
    at: float  # When it was last received as firing, or first received as resolved.
    # These are set only in the note that points to the latest alert with a set of labels.
    key: str = ""
    starts: float = 0
    ends: float = 0


@dataclass(frozen=True)
class News:
    """What a notification says about one alert, compared with its note."""

    kind: Literal["fired", "repeated", "resolved"]
    alert: Alert
    name: str  # Its `key`.
    trigger: str  # The trigger in its new note.
    announcer: str = ""  # The trigger that announced it as firing, if it has resolved.
    varying: Container[str] = ()  # The labels in which it differs from others of its name.


Changes = dict[str, Posted | None]  # By `key`. None forgets an alert.


def read(data: object) -> Notification | Malformed:
    """Validate a payload. Excess alerts are counted, because refusing it would lose them all."""
    if not (isinstance(data, dict) and isinstance(listed := data.get("alerts"), list)):
        return Malformed("the body has no list of alerts; for other senders, use `kind: json`")
    alerts = []
    for index, each in enumerate(listed[:MAX_ALERTS]):
        if isinstance(alert := _alert(each), Malformed):
            return Malformed(f"alerts[{index}]{alert.why}")
        alerts.append(alert)
    truncated = data.get("truncatedAlerts")
    truncated = truncated if isinstance(truncated, int) and 0 < truncated < 2**64 else 0
    missing = truncated + len(listed) - len(alerts)
    ended = data.get("status") == "resolved" and not (missing or any(a.firing for a in alerts))
    return Notification(alerts, missing, str(data.get("groupKey")), ended)


def _alert(data: object) -> Alert | Malformed:
    if not isinstance(data, dict):
        return Malformed(" must be an object")
    if data.get("status") not in ("firing", "resolved"):
        return Malformed('.status must be "firing" or "resolved"')
    labels, annotations = data.get("labels"), data.get("annotations") or {}
    if not (isinstance(labels, dict) and _all_texts(labels)):
        return Malformed(".labels must be an object of strings")
    if not (isinstance(annotations, dict) and _all_texts(annotations)):
        return Malformed(".annotations must be an object of strings")
    if not (starts := _time(data.get("startsAt"))):
        return Malformed('.startsAt must be a time such as "2030-01-31T03:00:00Z"')
    ends, fingerprint = _time(data.get("endsAt")), str(data.get("fingerprint") or "")
    links = {name: data[name] for name in LINKS if isinstance(data.get(name), str)}
    return Alert(data["status"] == "firing", labels, annotations, starts, ends, fingerprint, links)


def _all_texts(pairs: dict[str, object]) -> bool:
    return all(isinstance(value, str) for value in pairs.values())


def _time(written: object) -> datetime | None:
    try:
        time = datetime.fromisoformat(written if isinstance(written, str) else "")
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def key(hook: str, alert: Alert) -> str:
    """The name of an alert's note. It is stored, so it must not change."""
    return _hash(hook, alert.fingerprint, sorted(alert.labels.items()), alert.starts.isoformat())


def keys(hook: str, alerts: Sequence[Alert]) -> set[str]:
    """Return the keys of the notes that `compare` needs. It also needs those they point to."""
    return {name(hook, alert) for alert in alerts for name in (key, _latest_key)}


def summary_key(*identity: str) -> str:
    """The name of the note that points to a group's or a digest's incident."""
    return _hash("summary", identity)


def _latest_key(hook: str, alert: Alert) -> str:
    return _hash(hook, alert.fingerprint, sorted(alert.labels.items()))


def _hash(*identity: object) -> str:
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


def compare(
    delivery: Delivery,
    notification: Notification,
    known: Mapping[str, Posted],
    undelivered: Container[str],
    ended: Mapping[str, float],
) -> tuple[list[News], Changes]:
    """Return what is new about each alert, and the changes to notes.

    `undelivered` are the triggers whose message the room rejected. Their alerts are posted again.
    `ended` says when incidents were resolved, which polling can do while a note says "firing".
    """
    hook, now, found = delivery.hook.name, delivery.now, []
    changes: Changes = {name: None for name, posted in known.items() if is_old(posted, now)}
    notes: dict[str, Posted] = {}
    current = ChainMap(notes, dict(known))
    varying = _varying_labels(notification.alerts)
    for alert in notification.alerts:
        name, pointer = key(hook, alert), _latest_key(hook, alert)
        latest = current.get(pointer)
        if latest and not alert.firing and name not in current:
            if alert.ends and alert.starts <= alert.ends and _end(alert) < latest.starts:
                continue  # A late copy, from before the latest one began.
            if latest.firing or alert.starts.timestamp() <= latest.ends:
                name = latest.key
                alert = replace(alert, starts=datetime.fromtimestamp(latest.starts, UTC))
        before = current.get(name)
        if before and before.firing and before.trigger in undelivered:
            before = None
        differing = varying[alert.labels.get("alertname")]
        if before and before.firing and before.trigger in ended:
            before = notes[name] = Posted(before.trigger, False, ended[before.trigger])
        if before and alert.firing and before.firing:
            notes[name] = replace(before, at=now)
            found.append(News("repeated", alert, name, before.trigger, varying=differing))
        elif not before or before.firing or (alert.firing and abs(now - before.at) > LATE_WINDOW):
            # The ID includes the time, because one alert can fire, resolve and fire again.
            trigger = f"{delivery.sender}:{name}:{'on' if alert.firing else 'off'}:{now:.3f}"
            announcer = before.trigger if before and before.firing else ""
            kind: Literal["fired", "resolved"] = "fired" if alert.firing else "resolved"
            found.append(News(kind, alert, name, trigger, announcer, differing))
            notes[name] = Posted(trigger, alert.firing, now)
        elif name not in notes:
            continue
        starts = alert.starts.replace(microsecond=0).timestamp()
        is_latest = not latest or name == latest.key or starts >= latest.starts
        if is_latest or (latest and alert.firing and not latest.firing):
            notes[pointer] = replace(notes[name], key=name, starts=starts, ends=_end(alert))
    return found, changes | notes


def left_out(delivery: Delivery, notification: Notification) -> list[Turn]:
    """Return the turn that tells the room how many alerts a notification lacks, if it does."""
    text = say.LEFT_OUT(delivery.language, count=notification.left_out)
    return [_notice(delivery, text, notification.group)] if notification.left_out else []


def too_large(delivery: Delivery) -> Turn:
    """Return the turn that tells the room that a notification was refused for its size."""
    return _notice(delivery, say.TOO_LARGE(delivery.language, size=LARGEST_BODY // 2**20))


def _notice(delivery: Delivery, text: str, group: str = "") -> Turn:
    name = _hash(text, group, int(delivery.now // NOTICE_INTERVAL))
    return delivery.turn(f"{delivery.sender}:lost:{name}", delivery.hook.name, Announce(text))


def _end(alert: Alert) -> float:
    return max(alert.starts, alert.ends or alert.starts).timestamp()


def _varying_labels(alerts: Sequence[Alert]) -> dict[str | None, set[str]]:
    """For each `alertname`, the labels in which its alerts differ."""
    first: dict[str | None, Alert] = {}
    varying = defaultdict[str | None, set[str]](set)
    for alert in alerts:
        name = alert.labels.get("alertname")
        different = first.setdefault(name, alert).labels.items() ^ alert.labels.items()
        varying[name].update(label for label, _ in different)
    return varying


def is_old(posted: Posted, now: float) -> bool:
    """Whether it is time to forget the alert."""
    return now - posted.at > (KEEP_FIRING if posted.firing else KEEP_RESOLVED)

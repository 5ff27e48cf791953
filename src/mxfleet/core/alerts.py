"""Decides what Alertmanager's notifications add to what has been posted.

An alert is its labels and its start. Whatever group it comes in, and however often, it has one
message, which is edited when it resolves.
"""

import hashlib
import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from mxfleet.core import markdown
from mxfleet.core.actions import Amend, Announce
from mxfleet.core.amounts import duration
from mxfleet.core.journal import Turn
from mxfleet.core.payloads import Delivery, Malformed
from mxfleet.core.wording import alerts as say

MOST_ALERTS = 1000
ECHO = 120.0  # So soon after it resolved, "firing" is a late copy, as from a second Alertmanager.
MEMORY_OF_FIRING = 30 * 86400  # From when it was last heard of.
MEMORY_OF_RESOLVED = 86400

_IN_TITLE = ("alertname", "severity", "instance")


@dataclass(frozen=True)
class Alert:
    firing: bool
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    starts: datetime
    ends: datetime | None = None
    fingerprint: str = ""


@dataclass(frozen=True)
class Posted:
    trigger: str  # The one that announced it.
    firing: bool
    at: float  # When we last heard that it fires, or first heard that it resolved.


Changes = dict[str, Posted | None]  # By `key`. None forgets an alert.


def read(data: object) -> list[Alert] | Malformed:
    listed = data.get("alerts") if isinstance(data, dict) else None
    if not isinstance(listed, list):
        return Malformed("the body has no list of alerts; for other senders, use `kind: json`")
    if len(listed) > MOST_ALERTS:
        why = f"the body has over {MOST_ALERTS} alerts; set max_alerts in Alertmanager's receiver"
        return Malformed(why)
    alerts = []
    for index, each in enumerate(listed):
        if isinstance(alert := _alert(each), Malformed):
            return Malformed(f"alerts[{index}]{alert.why}")
        alerts.append(alert)
    return alerts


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
    return Alert(data["status"] == "firing", labels, annotations, starts, ends, fingerprint)


def _all_texts(pairs: dict[str, object]) -> bool:
    return all(isinstance(value, str) for value in pairs.values())


def _time(written: object) -> datetime | None:
    try:
        time = datetime.fromisoformat(written if isinstance(written, str) else "")
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def key(hook: str, alert: Alert) -> str:
    identity = [hook, alert.fingerprint, sorted(alert.labels.items()), alert.starts.isoformat()]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


def decide(
    delivery: Delivery,
    alerts: Sequence[Alert],
    known: Mapping[str, Posted],
    unheard: Container[str] = (),
) -> tuple[list[Turn], Changes]:
    """Both results are to be stored together.

    `unheard` are the triggers whose message the room would not take. They get another try.
    """
    now, turns = delivery.now, []
    changes: Changes = {name: None for name, posted in known.items() if is_old(posted, now)}
    for alert in alerts:
        name = key(delivery.hook.name, alert)
        before = changes.get(name) or known.get(name)
        if before and before.firing and before.trigger in unheard:
            before = None
        if before and alert.firing and before.firing:
            changes[name] = replace(before, at=now)
        elif not before or before.firing or (alert.firing and abs(now - before.at) > ECHO):
            # With the time in it, since one alert can fire, resolve and fire again.
            trigger = f"{delivery.sender}:{name}:{'on' if alert.firing else 'off'}:{now:.3f}"
            turns.append(_turn(delivery, alert, trigger, before))
            changes[name] = Posted(trigger, alert.firing, now)
    return turns, changes


def is_old(posted: Posted, now: float) -> bool:
    """Whether it is time to forget the alert."""
    return now - posted.at > (MEMORY_OF_FIRING if posted.firing else MEMORY_OF_RESOLVED)


def _turn(delivery: Delivery, alert: Alert, trigger: str, before: Posted | None) -> Turn:
    text, name = describe(delivery, alert), delivery.shown(alert.labels.get("alertname", ""), 100)
    if not alert.firing:
        return delivery.turn(
            trigger, name, Amend(before.trigger, text) if before else Announce(text)
        )
    data = {"labels": alert.labels, "annotations": alert.annotations}
    return delivery.turn(trigger, name, Announce(text), *delivery.actions(data, text))


def describe(delivery: Delivery, alert: Alert) -> str:
    """A phone's notification shows the first two lines."""

    def line(text: str, limit: int) -> str:
        return markdown.escape(" ".join(delivery.shown(text, limit).split()))

    language, notes = delivery.language, dict(alert.annotations)
    name, *rest = (line(alert.labels.get(label, ""), 100) for label in _IN_TITLE)
    title = " · ".join(filter(None, [f"**{name or say.UNNAMED(language)}**", *rest]))
    began = f"{alert.starts:%Y-%m-%d %H:%M} UTC"
    if alert.firing:
        title, when = f"🔥 {title}", say.SINCE(language, time=began)
    else:
        ends = alert.ends.timestamp() if alert.ends and alert.ends >= alert.starts else delivery.now
        lasted = duration(max(0, ends - alert.starts.timestamp()))
        title = say.RESOLVED(language, title=title)
        when = say.LASTED(language, duration=lasted, time=began)
    summary, description = notes.pop("summary", ""), notes.pop("description", "")
    labels = [f"{name}={value}" for name, value in alert.labels.items() if name not in _IN_TITLE]
    lines = [
        title,
        line(summary, 300),
        line(description, 600) if description != summary else "",
        when,
        *(line(f"{name}: {value}", 300) for name, value in list(notes.items())[:4]),
        line(", ".join(labels), 400),
    ]
    return "\n".join(filter(None, lines))

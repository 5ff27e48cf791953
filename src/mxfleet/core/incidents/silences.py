"""Reads `!silence`'s arguments, and chooses matchers that cover an incident's alerts alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from mxfleet.core.values.incident import Incident, Member
from mxfleet.core.values.silence import Labels, ListedAlert

MAX_DURATION = 30 * 86400
MAX_ALERTS = 100  # Each needs a silence of its own.

_UNITS = {
    name: seconds
    for seconds, names in (
        (1, "s sec secs second seconds seg segundo segundos"),
        (60, "m min mins minute minutes minuto minutos"),
        (3600, "h hr hrs hour hours hora horas"),
        (86400, "d day days día días dia dias"),
        (604800, "w week weeks semana semanas"),
    )
    for name in names.split()
}
_PART = re.compile(r"\s*([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([^\W\d_]+)")


def read_arguments(typed: str) -> tuple[float, str] | None:
    """Split `1h30m a known leak` into seconds and a reason. None if either is missing."""
    seconds, position, last = 0.0, 0, float("inf")
    # Units must get smaller, so that the reason in `2h 3 days of backups` keeps its start.
    while (part := _PART.match(typed, position)) and 0 < _UNITS.get(part[2].lower(), 0) < last:
        last = _UNITS[part[2].lower()]
        seconds, position = seconds + float(part[1]) * last, part.end()
    rest = typed[position:]
    reason = rest.lstrip(",:;.").strip()
    return (seconds, reason) if seconds >= 1 and reason and not rest[0].isalnum() else None


def labels_of(member: Member) -> Labels:
    """An alert's labels as Alertmanager keeps them, which is without the empty ones."""
    return frozenset(pair for pair in member.labels.items() if pair[1])


def firing(incident: Incident) -> list[Labels]:
    """The labels of the incident's firing alerts, each once."""
    return list(dict.fromkeys(labels_of(each) for each in incident.alerts if each.firing))


class Listing:
    """The alerts that Alertmanager lists, to be found by the labels that a webhook gave."""

    def __init__(self, alerts: Sequence[ListedAlert]) -> None:
        self._alerts = alerts
        self._by_labels = defaultdict[Labels, list[ListedAlert]](list)
        for alert in alerts:
            self._by_labels[_public(alert.labels)].append(alert)

    def find(self, labels: Labels) -> ListedAlert | None:
        """Return the alert with these labels. Grafana lists internal ones that it did not send."""
        alike = (each for each in self._by_labels.get(_public(labels), ()) if labels <= each.labels)
        return min(alike, key=lambda each: len(each.labels), default=None)

    def matchers(self, labels: Labels) -> Labels:
        """Return matchers for this alert and for no other that is listed.

        Its labels alone would also match an alert that has more, so those must be absent.
        """
        own = found.labels if (found := self.find(labels)) else labels
        wider = (each.labels for each in self._alerts if labels < each.labels)
        return labels | {(name, "") for other in wider for name in _names(other) - _names(own)}


def _public(labels: Labels) -> Labels:
    return frozenset(pair for pair in labels if not pair[0].startswith("__"))


def _names(labels: Iterable[tuple[str, str]]) -> set[str]:
    return {name for name, _ in labels}

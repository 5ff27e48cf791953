"""Formats one alert for a phone: its name first, then what distinguishes it, then its links."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from mxfleet.core.text import command_parser, links, markdown
from mxfleet.core.text.units import duration
from mxfleet.core.webhooks.payloads import Delivery
from mxfleet.core.wording import alerts as say

MAX_ANNOTATIONS = 4
MAX_LINKS = 8  # Links from annotations. Those in `LINKS` are always shown.
LABELS_LENGTH = 500

# The fields of an alert that hold a link. All but the first are Grafana's.
LINKS = {
    "generatorURL": say.SOURCE,
    "dashboardURL": say.DASHBOARD,
    "panelURL": say.PANEL,
    "imageURL": say.IMAGE,
    "silenceURL": say.SILENCE,
}

_IN_TITLE = ("alertname", "severity", "instance")
_RESOURCE_LABELS = {
    *("pod", "container", "namespace", "node", "host", "hostname", "cluster", "service", "name"),
    *("deployment", "statefulset", "daemonset", "job_name", "persistentvolumeclaim"),
    *("mountpoint", "device", "env", "environment", "region"),
}
_BOILERPLATE = (
    *("app_kubernetes_io_", "helm_sh_", "label_", "beta_kubernetes_io_", "kubernetes_io_"),
    *("chart", "heritage", "release", "prometheus", "pod_template_", "controller_revision_"),
)


@dataclass(frozen=True)
class Alert:
    """One entry of a notification."""

    firing: bool
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    starts: datetime
    ends: datetime | None = None
    fingerprint: str = ""
    links: Mapping[str, str] = field(default_factory=dict)  # By the names in `LINKS`.


def describe(delivery: Delivery, alert: Alert, varying: Container[str] = ()) -> str:
    """Format the alert as Markdown. `varying` are the labels in which it differs from its group.

    A phone's notification shows the first two lines.
    """

    def line(text: str, limit: int) -> str:
        return markdown.escape(links.shorten(one_line(delivery, text), limit))

    language, notes = delivery.language, _public(alert.annotations)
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
    names = sorted(notes, key=lambda key: ("runbook" not in key.lower(), "://" not in notes[key]))
    linked = {name: notes[name] for name in names if links.host_of(notes[name].strip())}
    others = [name for name in names if name not in linked]
    lines = [
        title,
        line(summary, 300),
        line(description, 600) if description != summary else "",
        when,
        _labels(delivery, alert, varying),
        *(line(f"{name}: {notes[name]}", 300) for name in others[:MAX_ANNOTATIONS]),
        *_links(delivery, alert, linked),
    ]
    return "\n".join(filter(None, lines))


def title(delivery: Delivery, alert: Alert) -> str:
    """The alert's name and instance, as short plain text."""
    name, instance = (
        one_line(delivery, alert.labels.get(label, ""))[:100] for label in ("alertname", "instance")
    )
    return " · ".join(filter(None, [name or say.UNNAMED(delivery.language), instance]))


def _labels(delivery: Delivery, alert: Alert, varying: Container[str]) -> str:
    def rank(name: str) -> tuple[bool, ...]:
        return name not in varying, name not in _RESOURCE_LABELS, name.startswith(_BOILERPLATE)

    names = sorted((name for name in _public(alert.labels) if name not in _IN_TITLE), key=rank)
    shown: list[str] = []
    for name in names:
        if sum(map(len, shown)) > LABELS_LENGTH:
            shown.append(say.MORE_LABELS(delivery.language, count=len(names) - len(shown)))
            break
        pair = one_line(delivery, f"{name}={alert.labels[name]}")
        shown.append(markdown.escape(links.shorten(pair, 300)))
    return ", ".join(shown)


def _links(delivery: Delivery, alert: Alert, annotations: Mapping[str, str]) -> Iterator[str]:
    language = delivery.language
    labels: dict[str, str] = {}  # By URL, so that none is shown twice.
    for name, url in list(annotations.items())[:MAX_LINKS]:
        label = say.RUNBOOK(language) if name in ("runbook", "runbook_url") else name
        labels.setdefault(url.strip(), one_line(delivery, label)[:100])
    for name, url in alert.links.items():
        if links.host_of(url) and (alert.firing or name != "silenceURL"):
            labels.setdefault(url, LINKS[name](language))
    return (links.link(one_line(delivery, url), label) for url, label in labels.items())


def _public(pairs: Mapping[str, str]) -> dict[str, str]:
    """Drop empty values, and the sender's internal names such as `__orgId__`."""
    return {name: value for name, value in pairs.items() if value and not name.startswith("__")}


def one_line(delivery: Delivery, text: str) -> str:
    """A value from an alert as one masked line of plain text."""
    masked = delivery.mask(text)[: 4 * links.MAX_URL_LENGTH].encode(errors="replace").decode()
    return command_parser.visible(" ".join(masked.split()))

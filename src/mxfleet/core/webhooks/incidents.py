"""Opens and resolves the incident of a single alert."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import parse_qs

from mxfleet.core.incidents import lifecycle
from mxfleet.core.incidents.lifecycle import Change
from mxfleet.core.render import results
from mxfleet.core.values.actions import Reply, RuleAction
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.incident import Event, Incident, Member
from mxfleet.core.values.tool_calls import Reason, Status, ToolCall
from mxfleet.core.webhooks.alert_text import Alert, describe, title
from mxfleet.core.webhooks.alertmanager import News
from mxfleet.core.webhooks.hosts import HostIndex
from mxfleet.core.webhooks.payloads import Delivery
from mxfleet.core.wording import groups as say

MAX_QUERY = 10_000  # Characters.


@dataclass(frozen=True)
class Backlog:
    """The alerts that wait to be posted, and what the homeserver can take."""

    capacity: int = 14  # Messages in 20 s. The default is Synapse's.
    waiting: int = 0
    titles: tuple[str, ...] = ()  # Of the single alerts and groups that wait for this room.


@dataclass(frozen=True)
class Call:
    """One call of an agent's Alertmanager webhook."""

    agent: Agent
    delivery: Delivery
    backlog: Backlog = Backlog()

    @cached_property
    def _hosts(self) -> HostIndex:
        return HostIndex(self.agent.ssh.targets.values())

    def host(self, labels: Mapping[str, str]) -> str:
        """The target that the hook's `host_label` names, or ""."""
        label = self.delivery.hook.host_label
        return self._hosts.find(labels[label]) if label and labels.get(label) else ""

    def do(self, alert: Alert, text: str) -> Iterator[RuleAction]:
        """Fill in the hook's `do`. It ends with a refusal at a command that lacks its `{host}`."""
        delivery, host = self.delivery, self.host(alert.labels)
        hook, data = delivery.hook, {"labels": alert.labels, "annotations": alert.annotations}
        filled = delivery.actions(data | ({"host": host} if host else {}), text)
        for template, action in zip(hook.do, filled, strict=True):
            needs_host = isinstance(template, ToolCall) and "{host}" in repr(template)
            if needs_host and hook.host_label and not host:
                value = delivery.shown(alert.labels.get(hook.host_label, ""), 200)
                sentence = say.NO_SUCH_HOST if value else say.NO_HOST_LABEL
                why = sentence(delivery.language, label=hook.host_label, value=value)
                line = results.status_line(Status.REFUSED, why, delivery.language)
                yield Reply(line, Reason.BAD_REQUEST)
                return
            yield action


def opened(call: Call, news: News) -> Change:
    """Post an alert, and run `do` in its thread."""
    incident = _incident(call, news)
    do = call.do(news.alert, incident.text)
    return lifecycle.opened(call.agent, incident, call.delivery.now, do)


def adopted(call: Call, news: News) -> Change:
    """Give an incident to an alert that was posted without one. It is too late to escalate it."""
    now, steps = call.delivery.now, len(call.delivery.hook.escalate)
    incident = replace(_incident(call, news), paging_since=now, steps_fired=steps)
    return Change(incident.after(Event("fired", now)))


def resolved(call: Call, incident: Incident, news: News) -> Change:
    """Edit an alert's message to say that it is over."""
    text = describe(call.delivery, news.alert, news.varying)
    return lifecycle.resolved(call.agent, incident, text, call.delivery.now)


def abandoned(call: Call, incident: Incident) -> Change:
    """End an incident whose message the room refused. There is nothing to edit."""
    ended = lifecycle.resolved(call.agent, incident, incident.text, call.delivery.now)
    return Change(ended.incident)


def member(alert: Alert) -> Member:
    """An alert as an incident keeps it."""
    return Member(alert.labels, alert.starts.timestamp(), alert.firing, alert.fingerprint)


def query_of(alert: Alert) -> str:
    """The PromQL in the alert's `generatorURL`. The rest of that URL is not to be trusted."""
    fields = alert.links.get("generatorURL", "").partition("#")[0].partition("?")[2]
    query = parse_qs(fields[: 10 * MAX_QUERY]).get("g0.expr", [""])[0]
    return query.encode(errors="replace").decode() if len(query) <= MAX_QUERY else ""


def _incident(call: Call, news: News) -> Incident:
    delivery, alert, host = call.delivery, news.alert, call.host(news.alert.labels)
    return Incident(
        *(news.trigger, delivery.hook.name, delivery.room, news.name, title(delivery, alert)),
        text=describe(delivery, alert, news.varying),
        alerts=(member(alert),),
        query=query_of(alert),
        hosts=(host,) if host else (),
    )

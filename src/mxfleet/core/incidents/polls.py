"""What a poll of Alertmanager changes. A silenced alert ends without any webhook."""

from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime

from mxfleet.core.incidents import lifecycle
from mxfleet.core.incidents.lifecycle import Change
from mxfleet.core.incidents.silences import labels_of
from mxfleet.core.text import markdown
from mxfleet.core.text.units import duration
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.incident import Event, Incident
from mxfleet.core.values.silence import Labels
from mxfleet.core.wording import Language, alerts
from mxfleet.core.wording import silences as say


def ended(agent: Agent, incident: Incident, gone: Collection[Labels], now: float) -> Change | None:
    """Mark these alerts as ended, and resolve the incident if no other is firing."""
    members = tuple(
        replace(each, firing=False) if labels_of(each) in gone else each for each in incident.alerts
    )
    if incident.state == "resolved" or members == incident.alerts:
        return None
    language, firing = agent.language, sum(each.firing for each in members)
    if not firing:
        return lifecycle.resolved(agent, incident, _resolved_text(incident, now, language), now)
    line = say.ENDED_MEANWHILE(language, firing=firing, total=len(members))
    kept = (each for each in incident.text.split("\n") if not each.startswith(line[0]))
    incident = replace(incident, alerts=members, text="\n".join([*kept, line]))
    return lifecycle.changed(agent, incident, Event("changed", now, text=markdown.plain(line[2:])))


def uncovered(agent: Agent, incident: Incident, loud: Collection[Labels], now: float) -> Change:
    """End the incident's silence now, because Alertmanager does not silence these alerts."""
    assert incident.silence
    silence = replace(incident.silence, until=now)
    members = (each for each in incident.alerts if each.firing and labels_of(each) in loud)
    new = all(each.starts > silence.at for each in members)
    if not new or incident.ack:
        return lifecycle.advance(agent, replace(incident, silence=silence), now, awake_since=0)
    incident = replace(incident, silence=None, silence_ids=(), paging_since=now)
    edited = lifecycle.changed(agent, incident, Event("unsilenced", now))
    people = dict.fromkeys([*silence.people, *lifecycle.hook_of(agent, incident).notify])
    text = say.NEW_ALERTS(agent.language, title=incident.title)
    paged = lifecycle.page(agent, edited.incident, text, list(people), now)
    return Change(paged.incident, edited.turns + paged.turns)


def _resolved_text(incident: Incident, now: float, language: Language) -> str:
    starts = min(each.starts for each in incident.alerts)
    began = f"{datetime.fromtimestamp(starts, UTC):%Y-%m-%d %H:%M} UTC"
    lasted = alerts.LASTED(language, duration=duration(max(0, now - starts)), time=began)
    first, *rest = incident.text.split("\n")
    since = alerts.SINCE(language, time=began)
    if len(incident.alerts) == 1 and since in rest:
        title, rest[rest.index(since)] = first.removeprefix("🔥 "), lasted
    else:  # Its other lines say what is firing.
        title, rest = f"**{markdown.escape(incident.title)}**", [lasted]
    return "\n".join([alerts.RESOLVED(language, title=title), *rest])

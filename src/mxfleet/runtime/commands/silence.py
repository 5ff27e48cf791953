"""`!silence`, which silences an incident's alerts in Alertmanager and stops its escalation."""

import asyncio
from weakref import WeakValueDictionary

from mxfleet.core.incidents import lifecycle, silences
from mxfleet.core.text.command_parser import one_line
from mxfleet.core.values.incident import Event, Incident
from mxfleet.core.values.journal import Acted, Ended
from mxfleet.core.values.silence import Watch
from mxfleet.core.values.tool_calls import Job, Outcome, Status
from mxfleet.core.wording import Language
from mxfleet.core.wording import silences as say
from mxfleet.core.wording.incidents import ABOUT, ALREADY_RESOLVED
from mxfleet.monitoring.alertmanager import Alertmanager
from mxfleet.monitoring.api import ServiceError
from mxfleet.runtime.commands import Invocation
from mxfleet.runtime.incidents import requests, silencing
from mxfleet.runtime.incidents.changes import incidents_of, update
from mxfleet.runtime.incidents.watches import Watches

# By marker. Without it, two people at once would each make a silence.
_locks = WeakValueDictionary[str, asyncio.Lock]()


async def run(call: Invocation) -> Outcome | None:
    """Silence the alert that the command means. A later `!silence` replaces the silence."""
    context, turn = call.active.context, call.active.turn
    incident = await requests.meant(call)
    if isinstance(incident, Outcome):
        return incident
    # After a crash, finish what the gate has allowed, because a refusal might no longer be true.
    watch = await Watches(context).get(incident.id)
    begun = watch if watch and watch.trigger == turn.trigger.id else None
    allowed = begun and turn.user in context.agent.monitoring.users
    if not (allowed or await requests.permitted(call)):
        return None
    if not (arguments := silences.read_arguments(call.args)):
        return Outcome(Status.REFUSED, why=say.USAGE(context.agent.language))
    if arguments[0] > silences.MAX_DURATION:
        days = silences.MAX_DURATION // 86400
        return Outcome(Status.REFUSED, why=say.TOO_LONG(context.agent.language, days=days))
    reason = one_line(context.mask(arguments[1]), requests.MAX_NOTE)
    mark = silencing.marker(context.agent.id, incident.id)
    async with _locks.setdefault(mark, asyncio.Lock()):
        at = begun.at if begun else context.clock()
        event = Event("silenced", at, (turn.user,), reason, at + arguments[0], turn.trigger.id)
        incident = await incidents_of(context).get(incident.id) or incident
        outcome, audited = await _silence(call, incident, event, mark, resumed=bool(begun))
    acted = [Acted(call.place, "silenced", f"!silence {incident.title}", audited)]
    job = None if outcome.status is Status.OK else Job("silence", requests.typed(call))
    await call.active.record(*(acted if audited else ()), Ended(call.place, outcome, job))
    return None


async def _silence(
    call: Invocation, incident: Incident, event: Event, mark: str, *, resumed: bool
) -> tuple[Outcome, str]:
    """Return the outcome, and the reason for the audit log if a silence was made."""
    context, language = call.active.context, call.active.context.agent.language
    service, alerts = context.agent.monitoring.alertmanager, silences.firing(incident)
    done = f"{lifecycle.hold_line(event, language)}\n{ABOUT(language, title=incident.title)}"
    if any(each.trigger == event.trigger for each in incident.events):
        return Outcome(Status.OK, done), event.text
    if not service:
        return _failed(Status.REFUSED, incident, language, say.NO_ALERTMANAGER(language)), ""
    if why := _obstacle(incident, language):
        return _failed(Status.REFUSED, incident, language, why), ""
    if resumed and event.until <= context.clock():
        return _failed(Status.UNKNOWN, incident, language, say.TOO_LATE(language)), ""
    server, watches = Alertmanager(service), Watches(context)
    try:
        started, listing = await server.started(), silences.Listing(await server.alerts())
        unlisted = sum(not listing.find(each) for each in alerts)
        wanted = await asyncio.to_thread(lambda: [listing.matchers(each) for each in alerts])
        await watches.is_source(incident.hook, listed=unlisted < len(alerts))
        watch = Watch(event.trigger, event.at, event.until, "" if unlisted else started)
        await watches.add(incident.id, watch)
        result = await silencing.apply(server, wanted, event, mark)
    except ServiceError as error:
        result = silencing.Result(error=error, uncertain=resumed)
    if result.error:
        made, parts = len(result.ids), [result.error.why(language)]
        if made:
            parts.append(say.PARTLY(language, made=made, count=len(alerts)))
        if result.uncertain or not made:
            parts.append((say.MAYBE if result.uncertain else say.NOTHING_CHANGED)(language))
        status = Status.UNKNOWN if result.uncertain else Status.FAILED
        audited = f"{event.text} ({made} of {len(alerts)} alerts)" if made else ""
        return _failed(status, incident, language, *parts), audited

    def decide(current: Incident) -> lifecycle.Change | None:
        if current.state == "resolved":
            return None
        return lifecycle.silenced(context.agent, current, event, list(result.ids.values()))

    await update(context, call.shared.submit, incident.id, decide)
    lines = [done, say.ONE_EACH(language, count=len(alerts)) if len(alerts) > 1 else ""]
    lines.append(say.NOT_LISTED(language, count=unlisted) if unlisted else "")
    return Outcome(Status.OK, "\n".join(filter(None, lines))), event.text


def _obstacle(incident: Incident, language: Language) -> str:
    """Why this incident cannot be silenced, or ""."""
    alerts = silences.firing(incident)
    if incident.state == "resolved" or not alerts:
        return ALREADY_RESOLVED(language, title=incident.title)
    if len(alerts) > silences.MAX_ALERTS:
        return say.TOO_MANY(language, count=len(alerts), limit=silences.MAX_ALERTS)
    return "" if all(alerts) else say.NO_LABELS(language)


def _failed(status: Status, incident: Incident, language: Language, *why: str) -> Outcome:
    paging = [say.STILL_PAGING(language)] if incident.state == "firing" else []
    return Outcome(status, why=" ".join([*why, *paging]))

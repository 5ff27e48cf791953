"""`!timeline`, which tells what happened to an alert, from the journal and the audit log."""

import asyncio
from datetime import datetime

from mxfleet.core.timeline import report
from mxfleet.core.timeline.calls import Call, Calls, settle
from mxfleet.core.values import places
from mxfleet.core.values.incident import Incident
from mxfleet.core.values.journal import Answered
from mxfleet.core.values.messages import File
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.runtime.commands import Invocation
from mxfleet.runtime.incidents import requests
from mxfleet.store import audit_index, threads

LOOK_BACK = 3600  # Seconds, to find the start of a command that was running when the alert fired.
MOST_RECORDS = 100_000


async def run(call: Invocation) -> Outcome | None:
    """Post the timeline of the alert that the command means, and attach it as a file."""
    context = call.active.context
    incident = await requests.meant(call, or_last=True)
    if isinstance(incident, Outcome):
        return incident
    if not await requests.permitted(call):
        return None
    facts = await _story(call, incident), context.agent.language, context.mask, context.clock()
    document = await asyncio.to_thread(report.document, *facts)
    data = document.encode(errors="replace")
    call.active.files[call.place] = File(report.file_name(incident), "text/markdown", data)
    return Outcome(Status.OK, await asyncio.to_thread(report.message, *facts))


async def _story(call: Invocation, incident: Incident) -> report.Story:
    """Gather what ran in the incident's thread, and on its hosts. Only this room's log is read."""
    context, room = call.active.context, call.active.turn.conversation.room
    where = context.database, context.agent.id, room
    thread = await threads.read(*where, await threads.announced_by(*where, incident.id))
    audited, count, cut_at = Calls(), 0, None
    async for records in audit_index.in_room(*where, incident.opened_at - LOOK_BACK):
        if count >= MOST_RECORDS and records:
            cut_at = datetime.fromisoformat(records[0].time).timestamp()
            break
        count += len(records)
        for record in records:
            audited.add(record)
    calls = [
        each
        for trigger, found in audited.by_trigger.items()
        for each in found
        if trigger in thread.triggers or report.concerns(incident, each)
    ]
    for each in calls:
        if each.has_steps and (turn := await call.shared.inbox.find(each.trigger)):
            settle(each, turn, context.mask)
    answers = []
    for user, entry in thread.entries:
        if isinstance(entry, Answered):
            answers += [entry.at] if entry.at and not entry.calls else []
        elif entry.job and not entry.job.audited and entry.at:
            began, by_model = entry.at - entry.seconds, places.is_by_model(entry.place)
            results = {"": entry.outcome.status}
            calls.append(Call(began, user, entry.job.line, by_model=by_model, results=results))
    return report.Story(incident, calls, answers, cut_at)

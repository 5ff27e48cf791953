"""Lets the people in `monitoring.users` cancel the model's work on an alert."""

from mxfleet.core.values.actions import Cancel, Consult, Follow
from mxfleet.core.values.incident import Incident
from mxfleet.core.values.journal import Acted, Cancelled, Ended, Entry
from mxfleet.core.values.messages import Message
from mxfleet.core.values.people import SenderType
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.core.wording.chat import NOTHING_TO_CANCEL
from mxfleet.core.wording.silences import MODEL_CANCELLED
from mxfleet.runtime.active_turn import ActiveTurn, record
from mxfleet.runtime.commands import Invocation
from mxfleet.runtime.incidents import requests
from mxfleet.runtime.incidents.changes import incidents_of


async def cancel_model_turns(call: Invocation, action: Cancel) -> bool:
    """Cancel the model turns of the alert that the cancel points at, or refuse to.

    Return False, with nothing recorded, if it points at no such turn.
    """
    active, context = call.active, call.active.context
    if not any(map(_asks_model, call.shared.turns)):
        return False
    incident = await _pointed_at(active, action)
    if not incident or not _turns_of(call, incident):
        return False
    if not await requests.permitted(call):
        return True
    async with call.shared.deciding:
        language, chosen = context.agent.language, _turns_of(call, incident)
        text, entries = NOTHING_TO_CANCEL(language), list[Entry]()
        if chosen:
            text = MODEL_CANCELLED(language, user=active.turn.user, title=incident.title)
            entries.append(Acted(call.place, "cancelled", f"!cancel {incident.title}"))
        entries.append(Ended(call.place, Outcome(Status.OK, text)))
        by = active.turn.sender
        # A digest has many turns, and those that have shown nothing yet need not say anything.
        cancels = (
            (other, [Cancelled(by=by, how="interrupt" if _shows(other, chosen) else "drop")])
            for other in chosen
        )
        await record([(active, entries), *cancels])
    return True


async def _pointed_at(active: ActiveTurn, action: Cancel) -> Incident | None:
    """The alert of the cancel's thread, or of the message that it replies or reacts to."""
    trigger, stored = active.turn.trigger, incidents_of(active.context)
    room, thread = trigger.conversation.room, trigger.conversation.thread
    if action.event and active.turn.user not in active.context.agent.monitoring.users:
        return None  # A bystander's reaction gets no refusal.
    if thread and (found := await stored.in_thread(room, thread)):
        return found
    event = action.event or (trigger.reply_to if isinstance(trigger, Message) else "")
    return await stored.replied_to(room, event) if event else None


def _asks_model(other: ActiveTurn) -> bool:
    turn = other.turn
    if turn.sender_type is not SenderType.WEBHOOK or other.closed or turn.cancelled:
        return False
    rolling = any(run.job.rollout for run in turn.open_runs)  # `!stop` is for that.
    return not rolling and any(isinstance(action, Consult) for action in turn.plan)


def _turns_of(call: Invocation, incident: Incident) -> list[ActiveTurn]:
    """The incident's model turns. The turn that posts its message must have done so."""
    return [
        other
        for other in filter(_asks_model, call.shared.turns)
        if other.turn.plan[0] == Follow(incident.id)
        or (other.turn.trigger.id == incident.id and other.turn.announcement)
    ]


def _shows(other: ActiveTurn, chosen: list[ActiveTurn]) -> bool:
    return len(chosen) == 1 or len(other.turn.entries) > 1 or bool(other.drafts)

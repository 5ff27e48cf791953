"""`!approve`, `!deny`, `!cancel` and deletions: the turns that write into other turns' journals."""

import asyncio
from collections.abc import Collection
from dataclasses import replace

from mxfleet.core.llm.deletions import quoted_by, without_deleted
from mxfleet.core.policy import approvals
from mxfleet.core.text import command_parser, markdown
from mxfleet.core.values import places
from mxfleet.core.values.actions import Cancel, Reply, Vote, Withdraw
from mxfleet.core.values.journal import Cancelled, Ended, Entry, Requested, Said, Started, Voted
from mxfleet.core.values.messages import Message
from mxfleet.core.values.tool_calls import Job, Outcome, Status
from mxfleet.core.wording import approvals as say
from mxfleet.core.wording import chat
from mxfleet.runtime.active_turn import ActiveTurn, record
from mxfleet.runtime.callers import identify, look_up_device, note_device
from mxfleet.store import activity
from mxfleet.store.journal import owner_of_code

QUIET = Outcome(Status.OK)
LONGEST_REASON = 500  # Characters.
MOST_DROPPED_SHOWN = 10
LONGEST_DROPPED_SHOWN = 80  # Characters.


async def vote(
    active: ActiveTurn,
    place: str,
    action: Vote,
    others: Collection[ActiveTurn],
    one_at_a_time: asyncio.Lock,
) -> None:
    context, trigger = active.context, active.turn.trigger
    language = context.agent.language
    voter = await identify(context, active.turn, prove=bool(_voted_on(active, action, others)))
    await note_device(active, voter.device)
    async with one_at_a_time:
        if not (found := _voted_on(active, action, others)):
            return await active.record(await _no_such_request(active, place, action))
        asker, request = found
        why = approvals.check_vote(
            context.agent,
            asker.turn,
            request,
            voter,
            yes=action.yes,
            by_reaction=bool(action.event),
        )
        if why:
            refused = Ended(place, Outcome(Status.REFUSED, why=why), request.job)
            return await active.record(replace(refused, requester=asker.turn.user))
        reason = _one_line(context.mask(action.reason), LONGEST_REASON)
        voted = Voted(request.place, active.turn.sender, action.yes, trigger.sent_at, reason)
        agreeing = approvals.agreed(asker.turn.after(voted), request.place)
        lacking = approvals.missing(request.approval, asker.turn.user, agreeing)
        text = (
            say.COUNTED(language, code=request.code, count=lacking)
            if action.yes and lacking
            else ""
        )
        return await record([(active, [Ended(place, Outcome(Status.OK, text))]), (asker, [voted])])


async def cancel(
    active: ActiveTurn,
    place: str,
    action: Cancel,
    others: Collection[ActiveTurn],
    one_at_a_time: asyncio.Lock,
) -> None:
    """Stop the sender's running turns here and drop their queued ones.

    If there are none, withdraw their requests for approval. A reaction names one turn.
    """
    turn = active.turn
    if any(other.turn.user == turn.user and _is_audited(other) for other in others):
        await look_up_device(active)
    async with one_at_a_time:
        own = [
            other
            for other in others
            if other.turn.user == turn.user and other.turn.id < turn.id
            if not (other.closed or other.cancelled.is_set() or is_control(other))
        ]
        if action.event:
            chosen = [other for other in own if action.event in _events_of(other)]
        else:
            here = [other for other in own if other.turn.conversation == turn.conversation]
            chosen = [other for other in here if _has_work_left(other)]
            chosen = chosen or [other for other in here if other.waiting] or here
        if any(other.begun and not other.released.is_set() for other in chosen):
            # Stopping it would release the messages queued behind it.
            lanes = {other.turn.conversation for other in chosen}
            behind = (o for o in own if o.queued and o.turn.conversation in lanes)
            chosen = list(dict.fromkeys([*chosen, *behind]))
        dropped = [other for other in chosen if other.queued]
        text = _dropped_text(active, dropped)
        if not (chosen or action.event or _could_be_for_another_bot(active)):
            text = chat.NOTHING_TO_CANCEL(active.context.agent.language)
        changes: list[tuple[ActiveTurn, list[Entry]]] = [
            (active, [Ended(place, Outcome(Status.OK, text))])
        ]
        for other in chosen:
            entry = Cancelled(by=active.turn.sender, how="drop" if other.queued else "interrupt")
            changes.append((other, [entry]))
        await record(changes)


async def withdraw(
    active: ActiveTurn,
    place: str,
    action: Withdraw,
    others: Collection[ActiveTurn],
    one_at_a_time: asyncio.Lock,
) -> None:
    """Start nothing more for a deleted message. A command that is running may finish."""
    room, entry = active.turn.conversation.room, Cancelled(by=active.turn.sender, how="delete")
    for other in others:
        if other.turn.conversation.room != room:
            continue
        if _recalls(other, action.event):
            other.prompts.clear()  # Its next step reads the history again.
        if action.event in quoted_by(other.turn):
            other.deleted.add(action.event)
            other.prompts.clear()
    async with one_at_a_time:
        deleted = [
            other
            for other in others
            if other.turn.trigger.id == action.event and other.turn.conversation.room == room
            if not (other.closed or other.turn.cancelled or is_control(other))
        ]
        await record([(active, [Ended(place, QUIET)]), *((other, [entry]) for other in deleted)])


def is_control(active: ActiveTurn) -> bool:
    return any(isinstance(action, Vote | Cancel | Withdraw) for action in active.turn.plan)


def has_acted(active: ActiveTurn) -> bool:
    """Whether it is a vote or a cancel that has only its answer left to send."""
    return bool(active.turn.entries) and is_control(active) and bool(active.turn.every(Ended))


def pending_cancel(active: ActiveTurn, others: Collection[ActiveTurn]) -> ActiveTurn | None:
    """A cancel or a deletion that may be meant for this turn and has yet to act (a backlog)."""
    turn, deletion = active.turn, Withdraw(active.turn.trigger.id)
    for other in others if turn.sender_type.in_matrix else ():
        action, later = other.turn.plan[0], other.turn.user == turn.user and other.turn.id > turn.id
        meant = action == deletion or (later and isinstance(action, Cancel))
        if meant and not other.released.is_set():
            return other
    return None


def _dropped_text(active: ActiveTurn, dropped: list[ActiveTurn]) -> str:
    """Lists the queued messages that a cancel dropped, in one message however many they are."""
    if not dropped:
        return ""
    language, lines = active.context.agent.language, []
    for trigger in (other.turn.trigger for other in dropped[:MOST_DROPPED_SHOWN]):
        typed = active.context.mask(trigger.text) if isinstance(trigger, Message) else ""
        lines.append(f"- {markdown.code(_one_line(typed, LONGEST_DROPPED_SHOWN) or '…')}")
    if more := len(dropped) - len(lines):
        lines.append(f"- {chat.MORE_DROPPED(language, count=more)}")
    return "\n".join([chat.DROPPED(language), *lines])


def _has_work_left(active: ActiveTurn) -> bool:
    """Whether it is queued or working, and does not just wait for approval or for the outbox."""
    plan = active.turn.plan
    done = active.turn.find(Ended, str(len(plan) - 1)) or all(isinstance(a, Reply) for a in plan)
    return active.queued or not (active.waiting or done)


def _recalls(active: ActiveTurn, event: str) -> bool:
    """Whether the history in its prompt may hold this event. A summary may hold any."""
    summary, turns = active.past
    return bool(summary) or any(without_deleted(each, {event}) is not each for each in turns)


def _is_audited(active: ActiveTurn) -> bool:
    return bool(active.turn.unended(Requested) or active.turn.unended(Started))


def _one_line(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return command_parser.visible(line[:limit]) + ("…" if len(line) > limit else "")


def _voted_on(
    active: ActiveTurn, action: Vote, others: Collection[ActiveTurn]
) -> tuple[ActiveTurn, Requested] | None:
    room, now = active.turn.conversation.room, active.context.clock()
    for other in others:
        request = approvals.waiting(other.turn, now)
        if request and other.turn.conversation.room == room:
            shown = other.turn.find(Said, places.request(request.place))
            if action.code == request.code or (
                action.event and shown and shown.event == action.event
            ):
                return other, request
    return None


async def _no_such_request(active: ActiveTurn, place: str, action: Vote) -> Ended:
    context = active.context
    if action.event or not await _answers_for(active, action.code):
        return Ended(place, QUIET)
    why = say.UNKNOWN_CODE(context.agent.language, code=action.code)
    line = f"{'!approve' if action.yes else '!deny'} {action.code}"
    return Ended(place, Outcome(Status.REFUSED, why=why), Job("approval", line))


async def _answers_for(active: ActiveTurn, code: str) -> bool:
    """Someone must refuse a mistyped code, or its sender will think that they have approved."""
    agent, database, trigger = active.context.agent, active.context.database, active.turn.trigger
    if not isinstance(trigger, Message) or not trigger.bots:
        return True
    if owner := await owner_of_code(database, code):
        return owner == agent.id
    if agent.user_id in trigger.mentions:
        return True
    if any(bot in agent.access.bots or bot in trigger.mentions for bot in trigger.bots):
        return False
    askers = [
        asker
        for asker, turn in await activity.asking(database)
        if turn.conversation.room == trigger.conversation.room
    ]
    return not askers or askers[-1] == agent.id


def _could_be_for_another_bot(active: ActiveTurn) -> bool:
    trigger = active.turn.trigger
    if not isinstance(trigger, Message) or not trigger.bots:
        return False
    return active.context.agent.user_id not in trigger.mentions


def _events_of(active: ActiveTurn) -> set[str]:
    said = (entry.event for entry in active.turn.every(Said))
    return {active.turn.trigger.id, *active.drafts.values(), *said}

"""`!approve`, `!deny` and `!cancel`: the turns that write into other turns' journals."""

import asyncio
from collections.abc import Collection

from mxfleet.core import approvals
from mxfleet.core.actions import Cancel, Vote
from mxfleet.core.calling import request_place
from mxfleet.core.calls import Job, Outcome, Status
from mxfleet.core.journal import Cancelled, Ended, Requested, Said, Voted
from mxfleet.core.messages import Message
from mxfleet.core.wording import approvals as say
from mxfleet.core.wording.chat import NOTHING_TO_CANCEL
from mxfleet.runtime.callers import identify
from mxfleet.runtime.task import Task, record
from mxfleet.store import activity
from mxfleet.store.journal import owner_of_code

QUIET = Outcome(Status.OK)


async def vote(
    task: Task, place: str, action: Vote, others: Collection[Task], one_at_a_time: asyncio.Lock
) -> None:
    bundle, trigger = task.bundle, task.turn.trigger
    language = bundle.agent.language
    voter = await identify(bundle, task.turn, prove=bool(_voted_on(task, action, others)))
    async with one_at_a_time:
        if not (found := _voted_on(task, action, others)):
            return await task.record(await _no_such_request(task, place, action))
        asker, request = found
        why = approvals.vote_fault(
            bundle.agent, asker.turn, request, voter, yes=action.yes, by_reaction=bool(action.event)
        )
        if why:
            return await task.record(Ended(place, Outcome(Status.REFUSED, why=why), request.job))
        voted = Voted(request.place, trigger.sender, action.yes, trigger.sent_at)
        agreeing = approvals.agreed(asker.turn.after(voted), request.place)
        lacking = approvals.missing(request.approval, asker.turn.user, agreeing)
        text = (
            say.COUNTED(language, code=request.code, count=lacking)
            if action.yes and lacking
            else ""
        )
        return await record([(task, [Ended(place, Outcome(Status.OK, text))]), (asker, [voted])])


async def cancel(
    task: Task, place: str, action: Cancel, others: Collection[Task], one_at_a_time: asyncio.Lock
) -> None:
    """Stops what is running. If nothing is, it withdraws what waits for approval."""
    turn = task.turn
    async with one_at_a_time:
        own = [
            other
            for other in others
            if other.turn.user == turn.user and other.turn.id < turn.id
            if not (other.closed or other.turn.cancelled or is_control(other))
        ]
        if action.event:
            chosen = [other for other in own if action.event in _events_of(other)]
        else:
            here = [other for other in own if other.turn.conversation == turn.conversation]
            chosen = _meant(here, turn.trigger.sent_at)
        silent = chosen or action.event or _could_be_for_another_bot(task)
        outcome = (
            QUIET if silent else Outcome(Status.OK, NOTHING_TO_CANCEL(task.bundle.agent.language))
        )
        await record([(task, [Ended(place, outcome)]), *((o, [Cancelled()]) for o in chosen)])


def _meant(tasks: list[Task], cancelled_at: float) -> list[Task]:
    """In a backlog nothing was running yet, and the sender may have meant any of their messages."""
    active = [task for task in tasks if not task.waiting]
    running = [t for t in active if t.begun_at and t.begun_at <= cancelled_at]
    return running or active or tasks


def is_control(task: Task) -> bool:
    return any(isinstance(action, Vote | Cancel) for action in task.turn.plan)


def _voted_on(task: Task, action: Vote, others: Collection[Task]) -> tuple[Task, Requested] | None:
    room, now = task.turn.conversation.room, task.bundle.clock()
    for other in others:
        request = approvals.waiting(other.turn, now)
        if request and other.turn.conversation.room == room:
            shown = other.turn.find(Said, request_place(request.place))
            if action.code == request.code or (
                action.event and shown and shown.event == action.event
            ):
                return other, request
    return None


async def _no_such_request(task: Task, place: str, action: Vote) -> Ended:
    bundle = task.bundle
    if action.event or not await _answers_for(task, action.code):
        return Ended(place, QUIET)
    why = say.UNKNOWN_CODE(bundle.agent.language, code=action.code)
    line = f"{'!approve' if action.yes else '!deny'} {action.code}"
    return Ended(place, Outcome(Status.REFUSED, why=why), Job("approval", line))


async def _answers_for(task: Task, code: str) -> bool:
    """Someone must refuse a mistyped code, or its sender will think that they have approved."""
    agent, database, trigger = task.bundle.agent, task.bundle.database, task.turn.trigger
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


def _could_be_for_another_bot(task: Task) -> bool:
    trigger = task.turn.trigger
    if not isinstance(trigger, Message) or not trigger.bots:
        return False
    return task.bundle.agent.user_id not in trigger.mentions


def _events_of(task: Task) -> set[str]:
    said = (entry.event for entry in task.turn.every(Said))
    return {task.turn.trigger.id, *task.drafts.values(), *said}

"""`!stop`, which lets a run's hosts in progress finish and lets no more begin."""

import asyncio

from mxfleet.core.policy.caller import check_access, check_trust
from mxfleet.core.text import markdown
from mxfleet.core.values.journal import Ended, Halted, Requested, Started
from mxfleet.core.values.tool_calls import Job, Outcome, Resolved, Status
from mxfleet.core.wording import rollouts as say
from mxfleet.runtime.active_turn import ActiveTurn, record
from mxfleet.runtime.callers import identify, note_device
from mxfleet.runtime.commands import QUIET, Invocation
from mxfleet.runtime.commands.addressing import could_be_for_another_bot, should_refuse

# In a backlog, the run that is meant may be just about to start.
START_TIMEOUT = 2.0
START_POLL = 0.01


async def run(call: Invocation) -> None:
    """Halt the run that the code names, or else the only one in this room."""
    active, context, language = call.active, call.active.context, call.active.context.agent.language
    for _ in range(round(START_TIMEOUT / START_POLL)):
        if _runs(call) or not any(_is_starting(call, other) for other in call.shared.turns):
            break
        await asyncio.sleep(START_POLL)
    if not _runs(call):
        return await _nothing_to_stop(call)
    caller = await identify(context, active.turn, prove=True)
    await note_device(active, caller.device)
    if refusal := check_access(context.agent, caller) or check_trust(context.agent, caller):
        return await _refuse(call, refusal.why)
    async with call.shared.deciding:
        if not (runs := _runs(call)):
            return await _nothing_to_stop(call)
        if len(runs) > 1:
            rows = (f"- `!stop {run.code}` {markdown.code(run.job.line[:80])}" for _, run in runs)
            return await _refuse(call, "\n".join([say.WHICH_RUN(language), *rows]))
        ((owner, started),) = runs
        if not await _may_stop(active, owner, started):
            return await _refuse(call, say.MAY_NOT_STOP(language, user=caller.user))
        halt = Halted(started.place, say.STOPPED_BY(language, user=caller.user), active.turn.sender)
        done = Outcome(Status.OK, say.STOPPING(language, line=started.job.line[:200]))
        return await record([(active, [Ended(call.place, done)]), (owner, [halt])], closes=False)


def _runs(call: Invocation) -> list[tuple[ActiveTurn, Started]]:
    """The runs that the command may mean."""
    room = call.active.turn.conversation.room
    return [
        (other, run)
        for other in call.shared.turns
        for run in other.turn.open_runs
        if (run.code == call.code if call.code else other.turn.conversation.room == room)
    ]


def _is_starting(call: Invocation, other: ActiveTurn) -> bool:
    turn, same_room = (
        call.active.turn,
        other.turn.conversation.room == call.active.turn.conversation.room,
    )
    return same_room and other.turn.id < turn.id and other.working and not other.turn.every(Started)


async def _may_stop(active: ActiveTurn, owner: ActiveTurn, started: Started) -> bool:
    """Whether the sender asked for the run, could approve it, or could ask for it now."""
    user, request = active.turn.user, owner.turn.find(Requested, started.place)
    if user == owner.turn.user or (request and user in request.approval.by):
        return True
    assert started.call
    tool = (await active.context.tools(wait=False)).get(started.call.tool)
    resolve = tool.spec.resolve if tool else None
    return bool(resolve and isinstance(resolve(started.call.arguments, user), Resolved))


async def _nothing_to_stop(call: Invocation) -> None:
    active, language = call.active, call.active.context.agent.language
    if call.code and await should_refuse(active, call.code):
        return await _refuse(call, say.NO_SUCH_RUN(language, code=call.code))
    quiet = call.code or could_be_for_another_bot(active)
    outcome = QUIET if quiet else Outcome(Status.REFUSED, why=say.NO_RUN_HERE(language))
    return await active.record(Ended(call.place, outcome))


async def _refuse(call: Invocation, why: str) -> None:
    job = Job("stop", f"!stop {call.code}".strip())  # For the audit log.
    await call.active.record(Ended(call.place, Outcome(Status.REFUSED, why=why), job))

"""`!resume`, which becomes a new request for the hosts that a run has left."""

from mxfleet.core.policy import resuming
from mxfleet.core.values.journal import Ended, Planned, Started
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.core.wording import rollouts as say
from mxfleet.runtime.commands import QUIET, Invocation
from mxfleet.runtime.commands.addressing import should_refuse
from mxfleet.store import codes, restores


async def run(call: Invocation) -> Outcome | None:
    """Turn the command into a tool call. The gate then decides whether the sender may make it."""
    context, code = call.active.context, call.code
    turn, resumed = await codes.find(context.database, context.agent.id, code)
    started = (
        next((each for each in turn.every(Started) if each.code == code), None) if turn else None
    )
    ended = turn.find(Ended, started.place) if turn and started else None
    # A backup cannot show whether the code was used after it was made.
    restored = started and await restores.restored_since(context.database, started.at)
    if started and ended and ended.outcome.code and not (resumed or restored):
        await call.active.record(Planned(call.place, resuming.call_for(started, ended.outcome)))
        return None
    if not started and not await should_refuse(call.active, code):
        return QUIET
    if resumed:
        why = say.ALREADY_RESUMED
    elif restored:
        why = say.FROM_BEFORE_A_RESTORE
    elif started and not ended:
        why = say.STILL_RUNNING
    else:
        why = say.CANNOT_RESUME if code else say.NO_CODE
    return Outcome(Status.REFUSED, why=why(context.agent.language, code=code))

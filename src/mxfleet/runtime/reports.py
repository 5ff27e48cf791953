"""`!usage` and `!audit`, which are answered from the store."""

from typing import assert_never

from mxfleet.core.policy import audit_report, budget
from mxfleet.core.policy.caller import check_trust
from mxfleet.core.values.actions import Report
from mxfleet.core.values.agent import LlmPolicy
from mxfleet.core.values.messages import Message
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.runtime.active_turn import ActiveTurn
from mxfleet.runtime.callers import identify
from mxfleet.store import audit_index, spending


async def report(active: ActiveTurn, action: Report) -> Outcome:
    match action.subject:
        case "usage":
            return await _usage(active)
        case "audit":
            return await _audit(active)
    assert_never(action.subject)


async def _usage(active: ActiveTurn) -> Outcome:
    context, agent = active.context, active.context.agent
    total = await spending.today(context.database, agent.id, context.clock())
    own = await spending.today(context.database, agent.id, context.clock(), active.turn.user)
    policy = agent.llm or LlmPolicy(models=())
    return Outcome(Status.OK, budget.report(policy, total, own, agent.language))


async def _audit(active: ActiveTurn) -> Outcome:
    context, agent, turn = active.context, active.context.agent, active.turn
    if refusal := check_trust(agent, await identify(context, turn, prove=True)):
        return Outcome(Status.REFUSED, why=refusal.why)
    direct = isinstance(turn.trigger, Message) and turn.trigger.direct
    viewer = audit_report.viewer(agent, turn.user, turn.conversation.room, direct)
    records = await audit_index.latest(context.database, viewer, audit_report.SHOWN_IN_CHAT)
    return Outcome(Status.OK, audit_report.report(records, agent.language))

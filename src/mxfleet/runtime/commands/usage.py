"""`!usage`, which reports spending on the model."""

from mxfleet.core.policy import budget
from mxfleet.core.values.agent import LlmPolicy
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.runtime.commands import Invocation
from mxfleet.store import spending


async def run(call: Invocation) -> Outcome:
    """Report today's tokens and cost."""
    context, agent = call.active.context, call.active.context.agent
    total = await spending.today(context.database, agent.id, context.clock())
    own = await spending.today(context.database, agent.id, context.clock(), call.active.turn.user)
    policy = agent.llm or LlmPolicy(models=())
    return Outcome(Status.OK, budget.report(policy, total, own, agent.language))

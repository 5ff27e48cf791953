"""`!audit`, which lists recent entries of the audit log."""

from mxfleet.core.policy import audit_report
from mxfleet.core.policy.caller import check_trust
from mxfleet.core.text import inline_code
from mxfleet.core.values.messages import Message
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.runtime.callers import identify
from mxfleet.runtime.commands import Invocation
from mxfleet.store import audit_index


async def run(call: Invocation) -> Outcome:
    """List the last commands that the sender may see, on the hosts that they name, if any."""
    context, agent, turn = call.active.context, call.active.context.agent, call.active.turn
    if refusal := check_trust(agent, await identify(context, turn, prove=True)):
        return Outcome(Status.REFUSED, why=refusal.why)
    direct = isinstance(turn.trigger, Message) and turn.trigger.direct
    viewer = audit_report.viewer(agent, turn.user, turn.conversation.room, direct)
    typed = inline_code.unwrap(call.args)
    viewer = audit_report.narrowed(viewer, agent, typed)
    records = await audit_index.latest(context.database, viewer, audit_report.SHOWN_IN_CHAT)
    return Outcome(Status.OK, audit_report.report(records, agent.language, typed))

"""`!reset`, which makes the model forget the conversation."""

from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.core.wording.chat import FORGOTTEN
from mxfleet.runtime.commands import Invocation
from mxfleet.store import discoveries


async def run(call: Invocation) -> Outcome:
    """Delete the conversation's discoveries. The history needs no change: it stops at a reset."""
    context, conversation = call.active.context, call.active.turn.conversation
    await discoveries.forget(context.database, context.agent.id, conversation.key)
    return Outcome(Status.OK, FORGOTTEN(context.agent.language))

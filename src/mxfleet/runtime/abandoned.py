"""Closes the turns of a process that died, where nobody would want them taken up again.

Those are a terminal's turns and questions from other agents. A terminal may be at work beside a
launcher, so its turns name its process, and are left alone while that lives.
"""

import os
import socket

from mxfleet.core.turn.tool_step import close_interrupted
from mxfleet.core.values.journal import Ended, Turn
from mxfleet.core.values.people import SenderType
from mxfleet.runtime.active_turn import ActiveTurn
from mxfleet.runtime.agent_context import AgentContext
from mxfleet.store.inbox import Channel, Inbox


def thread_of_this_process(name: str) -> str:
    """A thread's ID from which another process can tell whether this one is still there."""
    return f"{socket.gethostname()} {os.getpid()} {name}"


async def close_abandoned(context: AgentContext, channel: Channel) -> list[Ended]:
    """Close the channel's abandoned turns. The result says how their open calls ended."""
    closed = []
    for turn, _ in await Inbox(context.database, context.agent.id, channel).unfinished():
        if not _may_be_live(turn):
            ends = close_interrupted(turn, context.agent.language, giving_up=True)
            await ActiveTurn(turn, lambda: context).record(*ends, closes=True)
            closed += ends
    return closed


def _may_be_live(turn: Turn) -> bool:
    parts = turn.conversation.thread.rsplit(" ", 2)
    if turn.sender_type is not SenderType.TERMINAL or len(parts) != 3:
        return False
    import psutil

    return parts[0] != socket.gethostname() or psutil.pid_exists(int(parts[1]))

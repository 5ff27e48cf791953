"""Tells a person that their message waits behind a command of theirs that is still running."""

import asyncio

import structlog

from mxfleet.concurrency import until_cancelled
from mxfleet.core.values import places
from mxfleet.core.values.messages import Message, Post
from mxfleet.core.wording.chat import QUEUED
from mxfleet.runtime.active_turn import ActiveTurn

NOTICE_AFTER = 3.0  # Seconds that the message has waited, and that the command has run.
MOST_TOLD = 3  # Messages further back get no notice yet, so that a flood is not answered in kind.

log = structlog.get_logger()


async def wait_behind(active: ActiveTurn, ahead: ActiveTurn) -> None:
    """Return when the turn ahead lets go. Meanwhile say `Queued`, at most once."""
    typed = isinstance(active.turn.trigger, Message) and active.turn.sender_type.in_matrix
    if typed and not ahead.released.is_set():
        await until_cancelled(ahead.released, _tell(active))
    await ahead.released.wait()


async def _tell(active: ActiveTurn) -> None:
    await asyncio.sleep(NOTICE_AFTER)
    while not _is_behind_a_slow_command(active):
        await asyncio.sleep(NOTICE_AFTER / 3)
    if active.turn.cancelled:
        return
    # It needs no journal entry: nothing depends on it, and its key keeps it from showing twice.
    post = Post(QUEUED(active.context.agent.language), reply_to=active.turn.trigger.id)
    try:
        sent = await active.context.chat.send(
            active.turn.conversation, post, active.key(places.QUEUED_NOTICE)
        )
    except Exception as error:  # The turn's own messages will meet the same fault, and report it.
        log.warning("could not say that a message is queued", cause=repr(error))
    else:
        active.drafts[places.QUEUED_NOTICE] = sent  # So that a 🛑 on the notice finds this turn.


def _is_behind_a_slow_command(active: ActiveTurn) -> bool:
    ahead = active.follows
    for _ in range(MOST_TOLD):
        while ahead and ahead.closed:  # A dropped message holds no place in the queue.
            ahead = ahead.follows
        if ahead and ahead.running_since is not None:
            return active.context.clock() - ahead.running_since >= NOTICE_AFTER
        ahead = ahead and ahead.follows
    return False

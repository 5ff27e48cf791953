"""Tells a person that their message is queued behind a command of theirs that is running."""

import asyncio

import structlog

from mxfleet.concurrency import until_cancelled
from mxfleet.core.values import places
from mxfleet.core.values.messages import Message, Post
from mxfleet.core.wording.chat import QUEUED
from mxfleet.runtime.active_turn import ActiveTurn

NOTICE_AFTER = 3.0  # Seconds that the message has waited, and that the command has run.
MOST_NOTICES = 3  # Only this many queued messages get a notice, so that a flood causes no flood.

log = structlog.get_logger()


async def wait_behind(active: ActiveTurn, ahead: ActiveTurn) -> None:
    """Wait until the turn ahead releases the lane. Meanwhile, post `Queued` at most once."""
    typed = isinstance(active.turn.trigger, Message) and active.turn.sender_type.in_matrix
    if typed and not ahead.released.is_set():
        await until_cancelled(ahead.released, _post_notice(active))
    await ahead.released.wait()


async def _post_notice(active: ActiveTurn) -> None:
    await asyncio.sleep(NOTICE_AFTER)
    while not _is_behind_a_slow_command(active):
        await asyncio.sleep(NOTICE_AFTER / 3)
    if active.turn.cancelled:
        return
    # No journal entry is needed: nothing depends on the notice, and its key prevents duplicates.
    post = Post(QUEUED(active.context.agent.language), reply_to=active.turn.trigger.id)
    key = active.key(places.QUEUED_NOTICE)
    try:
        sent = await active.context.chat.send(active.turn.conversation, post, key)
    except Exception as error:  # The turn's own messages will get the same error, and report it.
        log.warning("could not say that a message is queued", cause=repr(error))
    else:
        active.drafts[places.QUEUED_NOTICE] = sent  # So that a 🛑 on the notice finds this turn.


def _is_behind_a_slow_command(active: ActiveTurn) -> bool:
    ahead = active.follows
    for _ in range(MOST_NOTICES):
        while ahead and ahead.closed:  # A dropped message holds no place in the queue.
            ahead = ahead.follows
        if ahead and ahead.running_since is not None:
            return active.context.clock() - ahead.running_since >= NOTICE_AFTER
        ahead = ahead and ahead.follows
    return False

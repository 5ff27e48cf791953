"""Sends a page, unless its alert is answered or ends while the page waits for the homeserver."""

import asyncio
from functools import partial

from mxfleet.core.values.actions import Follow
from mxfleet.core.values.journal import Ended
from mxfleet.core.values.steps import Say
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.runtime.active_turn import ActiveTurn
from mxfleet.runtime.incidents.changes import incidents_of
from mxfleet.runtime.live_message import LiveMessage

CHECK_EVERY = 1.0  # Another launcher may resolve the incident, so the store is polled.


async def send_page(active: ActiveTurn, live: LiveMessage, step: Say) -> None:
    """Send the page, or withdraw it, and record which."""
    stored, follow = incidents_of(active.context), active.turn.plan[0]
    assert isinstance(follow, Follow)
    is_answered = partial(stored.is_answered, follow.trigger, active.turn.trigger.sent_at)
    withdrawn = Ended(step.place, Outcome(Status.OK))
    if await is_answered():
        await active.record(withdrawn, closes=True)
        return
    async with asyncio.TaskGroup() as owner:
        sending = owner.create_task(live.say(step.place, step.post))
        while not sending.done():
            await asyncio.wait([sending], timeout=CHECK_EVERY)
            if not sending.done() and await is_answered():
                sending.cancel()
                break
    await active.record(withdrawn if sending.cancelled() else sending.result(), closes=True)

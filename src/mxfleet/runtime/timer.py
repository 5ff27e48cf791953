"""Sleeps until a time on the wall clock.

Timers survive restarts because no due time is kept here. The caller computes it from the journal or
from a stored note, again after each wake-up and each restart.
"""

import asyncio

from mxfleet.concurrency import wait_for

# Sleeps are short because a suspended machine, a changed clock or a changed config can all move the
# due time, and none of them wakes a sleeping task.
LONGEST_SLEEP = 5.0


async def sleep_towards(due: float, now: float, wake: asyncio.Event | None = None) -> None:
    """Sleep until `due` or until `wake` is set. It may return early, so check again after it."""
    await wait_for(wake or asyncio.Event(), min(due - now, LONGEST_SLEEP))

"""Sleeps until a time on the wall clock.

A timer is durable because its time is not kept here: it follows from the journal or from a stored
mark, and is worked out again after each wake-up and each restart.
"""

import asyncio

from mxfleet.concurrency import wait_for

# The event loop's clock stands still while the machine is suspended, and the wall clock may be
# set, or the config changed. None of those wakes a sleeper.
LONGEST_SLEEP = 5.0


async def sleep_towards(due: float, now: float, wake: asyncio.Event | None = None) -> None:
    """Return when `due` is reached or `wake` is set, or earlier: the caller then looks again."""
    await wait_for(wake or asyncio.Event(), min(due - now, LONGEST_SLEEP))

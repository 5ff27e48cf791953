"""Repeats a request about one room, whose failure says nothing about the other rooms."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from mxfleet.matrix.api import RateLimited, Unavailable

T = TypeVar("T")
log = structlog.get_logger()

LONGEST_PAUSE = 4.0


async def retry_for_room(attempt: Callable[[], Awaitable[T]], room: str, what: str) -> T:
    """Repeat `attempt` until it is answered or refused. The trouble and its end are logged once."""
    pause, failed = 0.1, False
    while True:
        try:
            result = await attempt()
        except RateLimited as limit:
            await asyncio.sleep(limit.wait)
        except Unavailable as error:
            if not failed:
                log.warning(f"cannot fetch a room's {what}: retrying", room=room, why=str(error))
            pause, failed = min(pause * 2, LONGEST_PAUSE), True
            await asyncio.sleep(pause * random.uniform(0.5, 1))
        else:
            if failed:
                log.info(f"fetched a room's {what} after all", room=room)
            return result

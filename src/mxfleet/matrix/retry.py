"""Retries a request about one room, without treating its failure as a server outage."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from mxfleet.concurrency import backoff, retry
from mxfleet.matrix.api import RateLimited, Unavailable

T = TypeVar("T")
log = structlog.get_logger()

MAX_PAUSE = 4.0


async def retry_for_room(attempt: Callable[[], Awaitable[T]], room: str, what: str) -> T:
    """Repeat `attempt` until it succeeds or is refused. Log the failure and recovery once."""
    failed = False

    def on_error(error: Unavailable) -> float | None:
        nonlocal failed
        if isinstance(error, RateLimited):
            return error.wait
        if not failed:
            log.warning(f"cannot fetch a room's {what}: retrying", room=room, why=str(error))
        failed = True
        return None

    result = await retry(attempt, Unavailable, backoff(0.2, MAX_PAUSE, jitter=True), on_error)
    if failed:
        log.info(f"fetched a room's {what} after all", room=room)
    return result

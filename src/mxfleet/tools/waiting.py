"""Waits for a call until it ends, its time is up or someone cancels it."""

import asyncio
from collections.abc import Coroutine
from enum import Enum, auto
from importlib import import_module
from typing import Any, TypeVar

from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say

T = TypeVar("T")

_TIDYING_UP = 1.0


class Interruption(Enum):
    TIMEOUT = auto()
    CANCEL = auto()


async def within(
    seconds: float, cancelled: asyncio.Event, work: Coroutine[Any, Any, T]
) -> T | Interruption:
    if cancelled.is_set():
        work.close()
        return Interruption.CANCEL
    working, watching = asyncio.create_task(work), asyncio.create_task(cancelled.wait())
    try:
        await asyncio.wait(
            [working, watching], timeout=seconds, return_when=asyncio.FIRST_COMPLETED
        )
        if working.done():
            return working.result()
        return Interruption.CANCEL if cancelled.is_set() else Interruption.TIMEOUT
    finally:
        working.cancel()
        watching.cancel()
        # Bounded, because a plugin may ignore its cancellation.
        await asyncio.wait([working, watching], timeout=_TIDYING_UP)


def interrupted(how: Interruption, seconds: float, language: Language, *, effects: bool) -> Outcome:
    """`effects`: something that changes the world had been set going."""
    if how is Interruption.CANCEL:
        why = say.CALLED_OFF_AFTER_START if effects else say.CALLED_OFF
        return Outcome(Status.CANCELLED, why=why(language))
    if effects:
        return Outcome(Status.UNKNOWN, why=say.NO_ANSWER_AFTER_START(language, seconds=seconds))
    return Outcome(Status.TIMED_OUT, why=say.NO_ANSWER(language, seconds=seconds))


async def preload(module: str) -> None:
    """Import a heavy module off the loop, so that an `import` of it then costs nothing."""
    await asyncio.to_thread(import_module, module)

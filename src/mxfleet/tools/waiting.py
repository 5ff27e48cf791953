"""Timeouts and cancellation for tool calls, and imports that do not block the event loop."""

import asyncio
from collections.abc import Awaitable
from importlib import import_module

from mxfleet.concurrency import Interruption, until_cancelled
from mxfleet.core.ports import CallContext
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say


async def run_with_timeout(
    work: Awaitable[Outcome], seconds: float, call: CallContext, language: Language, effects: bool
) -> Outcome:
    """Return the work's outcome, or an `interrupted` one after a timeout or a cancel."""
    result = await until_cancelled(call.cancelled, work, timeout=seconds)
    if isinstance(result, Interruption):
        return interrupted(result, seconds, language, effects=effects)
    return result


def interrupted(how: Interruption, seconds: float, language: Language, *, effects: bool) -> Outcome:
    """The outcome of an interrupted call. `effects` means that it may have changed something."""
    if how is Interruption.CANCEL:
        why = say.CANCELLED_AFTER_START if effects else say.NOTHING_CHANGED
        return Outcome(Status.CANCELLED, why=why(language))
    if effects:
        return Outcome(Status.UNKNOWN, why=say.NO_ANSWER_AFTER_START(language, seconds=seconds))
    return Outcome(Status.TIMED_OUT, why=say.NO_ANSWER(language, seconds=seconds))


async def preload(module: str) -> None:
    """Import a slow module in a thread, so that a later `import` does not block the loop."""
    await asyncio.to_thread(import_module, module)

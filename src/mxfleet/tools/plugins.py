"""Runs a function from an agent's plugin.py as a tool."""

import asyncio
import traceback

import structlog

from mxfleet.core.ports import CallContext
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.settings import PluginTool
from mxfleet.core.values.tool_calls import Job, Json, Outcome, Status
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say
from mxfleet.tools.text import result_text
from mxfleet.tools.waiting import run_with_timeout

log = structlog.get_logger()

TIMEOUT = 60


class PluginFunction:
    """A plugin's function as a tool, with a timeout and with its result masked."""

    def __init__(self, tool: PluginTool, mask: Mask, language: Language) -> None:
        self.spec = tool.spec
        self._function, self._mask, self._language = tool.function, mask, language

    async def run(self, job: Job, context: CallContext) -> Outcome:
        """Call the function. An exception or a timeout becomes an outcome."""
        effects, call = not self.spec.read_only, self._call(job.arguments)
        return await run_with_timeout(call, TIMEOUT, context, self._language, effects)

    async def _call(self, arguments: Json) -> Outcome:
        try:
            text = str(await self._function(arguments))
        # A `sys.exit()` or a stray cancellation in a plugin must not end the fleet or the turn.
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from error
            trace = self._mask(traceback.format_exc())
            log.error("a plugin's tool raised", tool=self.spec.name, traceback=trace)
            why = say.PLUGIN_RAISED(self._language, error=type(error).__name__)
            return Outcome(Status.FAILED, why=why)
        text = result_text(text, self._mask, self._language)
        # A tool that models cannot call implements a rule, and its result is the rule's reply.
        return Outcome(Status.OK, text, is_markdown=not self.spec.for_models)

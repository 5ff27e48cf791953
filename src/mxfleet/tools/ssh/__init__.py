"""The SSH tool, which runs one job on one target: over SSH, or as a local process.

`runtime/host_runner.py` calls it once for each host and step. asyncssh is imported on first use.
"""

import warnings
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mxfleet.core.policy import ssh_tools
from mxfleet.core.ports import CallContext, FunctionTool, Tool
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.tool_calls import Job, Outcome
from mxfleet.tools.waiting import preload

if TYPE_CHECKING:
    from mxfleet.tools.ssh.executor import Executor

# Importing asyncssh triggers this warning, which would end up in the log. The filter is set now,
# because a filter that is added while another thread imports a module can get lost.
warnings.filterwarnings("ignore", "DSA is deprecated", module="asyncssh")


@asynccontextmanager
async def open_ssh(agent: Agent, mask: Mask, private: Sequence[Path]) -> AsyncIterator[list[Tool]]:
    """Build one SSH tool for people and rules, and one for the model if the config lists it.

    `private` are the fleet's own files, which a `fetch` on a local target must not reach.
    """
    executor: Executor | None = None

    async def run(job: Job, context: CallContext) -> Outcome:
        nonlocal executor
        if executor is None:
            await preload("mxfleet.tools.ssh.executor")
        from mxfleet.tools.ssh.executor import Executor

        executor = executor or Executor(agent, mask, private)
        return await executor.run(job, context)

    try:
        yield [FunctionTool(spec, run) for spec in ssh_tools.specs(agent) if agent.ssh.targets]
    finally:
        if executor:
            await executor.close()

"""The SSH tool. asyncssh is imported when the first command runs."""

import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from mxfleet.core.policy import ssh_tools
from mxfleet.core.ports import CallContext, FunctionTool, Tool
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.tool_calls import Job, Outcome
from mxfleet.tools.waiting import preload

if TYPE_CHECKING:
    from mxfleet.tools.ssh.connections import Connections

# Importing asyncssh triggers this warning, which would end up in the log. The filter is set now,
# because a filter that is added while another thread imports a module can get lost.
warnings.filterwarnings("ignore", "DSA is deprecated", module="asyncssh")


@asynccontextmanager
async def open_ssh(agent: Agent, mask: Mask) -> AsyncIterator[list[Tool]]:
    """Build one SSH tool for people and rules, and one for the model if the config lists it."""
    pool: Connections | None = None

    async def run(job: Job, context: CallContext) -> Outcome:
        nonlocal pool
        if pool is None:
            await preload("mxfleet.tools.ssh.fan_out")
        from mxfleet.tools.ssh import connections, fan_out

        pool = pool or connections.Connections(agent.ssh.targets, mask, agent.language)
        return await fan_out.Rollout(job, context, pool).run()

    try:
        yield [FunctionTool(spec, run) for spec in ssh_tools.specs(agent) if agent.ssh.targets]
    finally:
        if pool:
            await pool.close()

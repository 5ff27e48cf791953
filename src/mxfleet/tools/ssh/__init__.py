"""The SSH tool. asyncssh is imported when the first command runs."""

import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mxfleet.core.policy import ssh_tools
from mxfleet.core.ports import CallContext, Tool
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.tool_calls import Job, Outcome, ToolSpec
from mxfleet.tools.waiting import preload

if TYPE_CHECKING:
    from mxfleet.tools.ssh.connections import Connections

# Importing asyncssh triggers this warning, which would end up in the log. The filter is set now,
# because a filter that is added while another thread imports a module can get lost.
warnings.filterwarnings("ignore", "DSA is deprecated", module="asyncssh")


class _Hosts:
    def __init__(self, agent: Agent, mask: Mask) -> None:
        self._agent, self._mask = agent, mask
        self._connections: Connections | None = None

    async def run(self, job: Job, context: CallContext) -> Outcome:
        if self._connections is None:
            await preload("mxfleet.tools.ssh.fan_out")
        from mxfleet.tools.ssh.connections import Connections
        from mxfleet.tools.ssh.fan_out import Rollout

        targets, language = self._agent.ssh.targets, self._agent.language
        self._connections = self._connections or Connections(targets, self._mask, language)
        return await Rollout(job, context, self._connections).run()

    async def close(self) -> None:
        if self._connections:
            await self._connections.close()


@dataclass(frozen=True)
class _SshTool:
    spec: ToolSpec
    hosts: _Hosts

    async def run(self, job: Job, context: CallContext) -> Outcome:
        return await self.hosts.run(job, context)


@asynccontextmanager
async def open_ssh(agent: Agent, mask: Mask) -> AsyncIterator[list[Tool]]:
    """Build one SSH tool for people and rules, and one for the model if the config lists it."""
    specs, hosts = ssh_tools.specs(agent), _Hosts(agent, mask)
    try:
        yield [_SshTool(spec, hosts) for spec in specs] if agent.ssh.targets else []
    finally:
        await hosts.close()

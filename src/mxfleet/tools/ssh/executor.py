"""Chooses how a job reaches its target: a command or a fetch, over SSH or on this machine."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mxfleet.core.ports import CallContext
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.tool_calls import HostResult, Job, Outcome
from mxfleet.tools.ssh.command import Command
from mxfleet.tools.ssh.connections import Connections
from mxfleet.tools.ssh.fetch import fetch
from mxfleet.tools.ssh.fetch_sources import from_disk, over_ssh
from mxfleet.tools.ssh.local import LocalCommands
from mxfleet.tools.ssh.output import Output
from mxfleet.tools.ssh.reporting import run_and_report


class Executor:
    """Runs an agent's jobs, and owns its connections and its local processes."""

    def __init__(self, agent: Agent, mask: Mask, private: Sequence[Path]) -> None:
        self._targets, self._language = agent.ssh.targets, agent.language
        self._mask, self._private = mask, private
        self._connections = Connections(self._targets, mask, self._language)
        self._local = LocalCommands(mask, self._language)

    async def run(self, job: Job, call: CallContext) -> Outcome:
        """Run a job that has exactly one host."""
        (host,) = job.hosts
        target = self._targets[host.name]

        async def command(output: Output) -> HostResult:
            if target.local:
                return await self._local.run(target, job, call, output)
            return await Command(host.name, job, output, self._connections, call).run()

        if not job.fetch_from:
            return await run_and_report(host.name, command, call, self._mask, self._language)
        if target.local:
            read = partial(from_disk, target, job, self._private)
        else:
            read = partial(over_ssh, target, job, self._connections)
        return await fetch(job, read, call, self._mask, self._language)

    async def close(self) -> None:
        """Abort the connections, and end the local processes."""
        try:
            await self._connections.close()
        finally:
            await self._local.close()

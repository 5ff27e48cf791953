"""Runs one job on all its hosts, and reports progress."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mxfleet.core.ports import CallContext
from mxfleet.core.values.messages import File
from mxfleet.core.values.tool_calls import HostResult, Job, Outcome, Status
from mxfleet.core.wording import tools as say
from mxfleet.tools.ssh.command import Command
from mxfleet.tools.ssh.connections import Connections
from mxfleet.tools.ssh.output import EDGE, ByteBudget, Output
from mxfleet.tools.text import Ends

MAX_FILE = 8 * 1024 * 1024
REPORT_INTERVAL = 0.5

_WORST_FIRST = (Status.UNKNOWN, Status.CANCELLED, Status.FAILED, Status.TIMED_OUT, Status.SKIPPED)


@dataclass
class _Host:
    output: Output
    result: HostResult
    started: float | None = None
    shown: int = 0  # Bytes received when `result.output` was last updated.
    whole: Ends = Ends(b"")
    cut: bool = False


class Rollout:
    """One job on all its hosts, at most `job.parallel` of them at a time."""

    def __init__(self, job: Job, context: CallContext, connections: Connections) -> None:
        self._job, self._context, self._connections = job, context, connections
        self._language = connections.language
        count = max(1, len(job.hosts))
        budget = ByteBudget(MAX_FILE - count * 2 * EDGE)
        self._hosts = [
            _Host(
                Output(budget, connections.mask),
                HostResult(host.name, Status.RUNNING if at < job.parallel else Status.WAITING),
            )
            for at, host in enumerate(job.hosts)
        ]
        self._size, self._lines = max(500, 3000 // count), max(12, 60 // count)
        self._first_failure = ""

    async def run(self) -> Outcome:
        """Run the job. If any host's output had to be cut, attach the full output as a file."""
        self._report()
        waiting = iter(self._hosts)
        async with asyncio.TaskGroup() as group:
            workers = max(1, min(self._job.parallel, len(self._hosts)))
            working = [group.create_task(self._work(waiting)) for _ in range(workers)]
            while (await asyncio.wait(working, timeout=REPORT_INTERVAL))[1]:
                if await self._refresh():
                    self._report()
        if any(host.cut for host in self._hosts):
            self._context.attach(await asyncio.to_thread(self._file))
        results = tuple(host.result for host in self._hosts)
        return Outcome(self._overall(results), hosts=results)

    async def _work(self, waiting: Iterator[_Host]) -> None:
        for host in waiting:
            if why := self._why_skip():
                host.result = replace(host.result, status=Status.SKIPPED, why=why)
            else:
                await self._run_on(host)

    def _why_skip(self) -> str:
        if self._context.cancelled.is_set():
            return say.NOT_STARTED(self._language)
        if self._context.closing.is_set():
            return say.AGENT_STOPPING(self._language)
        if self._first_failure and self._job.parallel == 1:
            return say.AFTER_A_FAILURE(self._language, name=self._first_failure)
        return ""

    async def _run_on(self, host: _Host) -> None:
        name, host.started = host.result.host, time.monotonic()
        host.result = HostResult(name, Status.RUNNING)
        command = Command(name, self._job, host.output, self._connections, self._context)
        result = await command.run()
        seconds = time.monotonic() - host.started
        if result.status is not Status.OK:
            self._first_failure = self._first_failure or name
        finished = result.exit_code is not None
        host.whole = await asyncio.to_thread(host.output.whole, finished=finished)
        shown = host.whole.fit(self._size, self._lines)
        host.cut = bool(shown.missing)
        # Hosts with equal output are grouped. The checksum tells them apart after a cut.
        checksum = host.whole.checksum() if host.cut and len(self._hosts) > 1 else ""
        host.result = replace(result, output=shown.text(self._language, checksum), seconds=seconds)

    async def _refresh(self) -> bool:
        """Update the output of the running hosts, and return whether anything has changed."""
        for host in self._hosts:
            if host.result.status is Status.RUNNING and host.shown != host.output.received:
                host.shown = host.output.received
                shown = host.output.so_far().fit(self._size, self._lines)
                host.result = replace(host.result, output=shown.text(self._language))
                await asyncio.sleep(0)
        return self._reported != [host.result for host in self._hosts]

    def _report(self) -> None:
        self._reported = [host.result for host in self._hosts]
        now = time.monotonic()
        results = tuple(
            replace(host.result, seconds=host.result.seconds or now - (host.started or now))
            for host in self._hosts
        )
        self._context.progress(Outcome(Status.RUNNING, hosts=results))

    def _overall(self, results: Sequence[HostResult]) -> Status:
        statuses = {result.status for result in results}
        if Status.SKIPPED in statuses and self._context.cancelled.is_set():
            statuses.add(Status.CANCELLED)
        return next((each for each in _WORST_FIRST if each in statuses), Status.OK)

    def _file(self) -> File:
        parts = [host.whole.text(self._language) + "\n" for host in self._hosts]
        if len(parts) > 1:
            named = zip(self._hosts, parts, strict=True)
            parts = [f"==> {host.result.host} <==\n{part}" for host, part in named]
        note_size = 100
        text = Ends("\n".join(parts).encode()).fit(MAX_FILE - note_size).text(self._language)
        return File("output.txt", "text/plain", text.encode())

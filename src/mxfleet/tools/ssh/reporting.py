"""Reports on a command on one host, over SSH or local: its progress, its result and its file."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

from mxfleet.core.ports import CallContext
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.messages import File
from mxfleet.core.values.tool_calls import HostResult, Outcome, Status
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say
from mxfleet.tools.ssh.output import EDGE, Output

MAX_FILE = 8 * 1024 * 1024  # For all the hosts of a run together.
REPORT_INTERVAL = 0.5
_NOTES = 100  # Bytes of a host's share that are left for its heading and the note about a cut.


async def run_and_report(
    host: str,
    command: Callable[[Output], Coroutine[Any, Any, HostResult]],
    call: CallContext,
    mask: Mask,
    language: Language,
) -> Outcome:
    """Run the command, and add its output and duration to its result.

    If the message has no room for all the output, the output is attached as a file. The host gets
    an equal share of the message and of the file, so memory does not grow with the number of hosts.
    """
    if call.cancelled.is_set():
        skipped = HostResult(host, Status.SKIPPED, why=say.NOT_STARTED(language))
        return Outcome(Status.CANCELLED, hosts=(skipped,))
    size, lines = max(500, 3000 // call.hosts), max(12, 60 // call.hosts)
    share = max(size, MAX_FILE // call.hosts - _NOTES)
    output, began = Output(share - 2 * EDGE, mask), time.monotonic()

    def report(text: str) -> None:
        so_far = HostResult(host, Status.RUNNING, output=text, seconds=time.monotonic() - began)
        call.progress(Outcome(Status.RUNNING, hosts=(so_far,)))

    async def keep_reporting() -> None:
        reported = 0
        while True:
            await asyncio.sleep(REPORT_INTERVAL)
            if reported != (reported := output.received):
                report(output.so_far().fit(size, lines).text(language))

    report("")
    async with asyncio.TaskGroup() as group:
        reporting = group.create_task(keep_reporting())
        result = await command(output)
        reporting.cancel()
    seconds, finished = time.monotonic() - began, result.exit_code is not None
    if output.received > EDGE:
        whole = await asyncio.to_thread(output.whole, finished=finished)
    else:  # A thread would take longer than the work.
        whole = output.whole(finished=finished)
    shown, checksum = whole.fit(size, lines), ""
    if shown.missing:
        call.attach(
            File("output.txt", "text/plain", f"{whole.fit(share).text(language)}\n".encode())
        )
        # Hosts with equal output are grouped. The checksum tells them apart after a cut.
        checksum = whole.checksum() if call.hosts > 1 else ""
    result = replace(result, output=shown.text(language, checksum), seconds=seconds)
    return Outcome(result.status, hosts=(result,))

"""The time and memory of `mxfleet discover` on a large repo with no model, and how long a run
holds up the event loop that all agents share.

    python tests/bench/discovery_scale.py [--files 20000]

The repo is made of 200-line pieces of Python's standard library.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import psutil

from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.store.database import open_database
from mxfleet.workspace.discovery.runs import discover
from mxfleet.workspace.repo import Repo

TASK = "the invoice total is wrong when a file has no default encoding"
LONG_TASK = f"""{TASK}. A customer in Portugal uploaded a spreadsheet through the browser yesterday,
and the nightly export then rounded every discount twice, printed the currency symbol badly, skipped
shipping charges and mailed a duplicate receipt to the warehouse manager, who phoned support."""
NEEDLE = "billing/invoice.py"
LINES = 200
TICK = 0.005


def pieces():
    for source in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        lines = source.read_bytes().splitlines(keepends=True)
        for start in range(0, len(lines), LINES):
            yield source.name, b"".join(lines[start : start + LINES])


def make(root, count):
    files = {NEEDLE: b"def invoice_total(lines): ...\n"}
    for number, (name, text) in enumerate(islice(cycle(pieces()), count - 1)):
        files[f"part{number // 1000}/unit{number // 25}/n{number}_{name}"] = text
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text)
    git = "git", "-C", root, "-c", "user.name=A", "-c", "user.email=a@example.org"
    for step in (["init", "-q"], ["add", "."], ["-c", "gc.auto=0", "commit", "-qm", "Begin"]):
        subprocess.run([*git, *step], check=True)
    return sum(map(len, files.values()))


def command(root, state, task):
    """Seconds, seconds of CPU, and the peak of all its processes' resident memory together."""
    arguments = sys.executable, "-m", "mxfleet", "-C", root, "discover", task, "--json"
    began, before, peak = time.monotonic(), os.times(), 0
    environment = os.environ | {"XDG_STATE_HOME": str(state)}
    process = psutil.Popen(
        arguments, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = process, *process.children(recursive=True)
            # Until it has run its program, a new process shows its parent's memory as its own.
            distinct = {tuple(each.cmdline()): each for each in family}.values()
            peak = max(peak, sum(each.memory_info().rss for each in distinct))
        time.sleep(0.02)
    took, after = time.monotonic() - began, os.times()
    assert NEEDLE in json.load(process.stdout)["files"][:5]
    return took, sum(after[2:4]) - sum(before[2:4]), peak


async def longest_stall(root, data):
    async with open_database(data, None) as database:
        needs = {"agent": Agent("a"), "database": database, "model": None, "mask": Mask()}
        run, longest = asyncio.create_task(discover(Repo("bench", root), TASK, **needs)), 0
        while not run.done():
            began = time.monotonic()
            await asyncio.sleep(TICK)
            longest = max(longest, time.monotonic() - began - TICK)
    assert NEEDLE in run.result().files
    return longest


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Discovery on a large repo.")
    parser.add_argument("--files", type=int, default=20_000)
    count = parser.parse_args().files
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve() / "repo"
        print(f"{count} files, {make(root, count) / 2**20:.0f} MiB")
        for task in [TASK] * 3 + [LONG_TASK] * 3:
            took, cpu, peak = command(root, root.with_name("state"), task)
            print(f"{len(task.split())} words:", end=" ")
            print(f"{took:.1f} s ({cpu:.1f} s of CPU), {peak / 2**20:.0f} MiB at most", flush=True)
        stall = asyncio.run(longest_stall(root, root.with_name("data")))
        print(f"the event loop stalled for {stall * 1000:.0f} ms at most")

"""Measures CPU, memory and delay on a real Synapse, beside maubot and Ansible, as a table.

    python tests/bench/speed.py
    python tests/bench/speed.py ping memory --scale 0.2

It exits 1 if a target was missed.
"""

import argparse
import asyncio
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import many_hosts
import measures
from timing import open_stage

MEASURES = measures.MEASURES | many_hosts.MEASURES


async def measure(name, scale):
    folder, began, met = Path(tempfile.mkdtemp(prefix="mxfleet-bench-")), time.monotonic(), True
    try:
        async with open_stage(folder) as stage:
            async for row in MEASURES[name](stage, scale):
                met &= row.met
                verdict = "met" if row.met else "missed"
                print(f"| {row.measure} | {row.found} | {row.target} | {verdict} |", flush=True)
    except Exception as error:
        error.add_note(f"The logs and the state are kept in {folder}")
        raise
    shutil.rmtree(folder)
    seconds, load = time.monotonic() - began, os.getloadavg()[0]
    print(f"{name}: {seconds:.0f} s, load {load:.1f} on {os.cpu_count()} cores", file=sys.stderr)
    return met


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(MEASURES)}")
    parser.add_argument("--scale", type=float, default=1, help="a factor on every count")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in MEASURES]:
        parser.error(f"there is no measure {unknown[0]!r}; choose from {', '.join(MEASURES)}")
    if not 0 < options.scale <= 10:
        parser.error("--scale must be above 0 and at most 10")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it ends what it started.
    print("| Measure | Found | Target | |\n| --- | --- | --- | --- |", flush=True)
    met = [asyncio.run(measure(name, options.scale)) for name in options.names or MEASURES]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()

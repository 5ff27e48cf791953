"""Measures how soon every alert name of a storm is in the room, at Synapse's default rate limit.

    python tests/bench/storm_names.py
    python tests/bench/storm_names.py --names 50 --runs 1

It prints a table, and exits 1 if a run took over 15 s.
"""

import argparse
import asyncio
import os
import re
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import aiohttp
from kit.fleet import Fleet
from kit.person import new_person
from kit.programs import free_port

from mxfleet.demo.synapse import Synapse

ALERTS = 1000
TARGET = 15.0
TIMEOUT = 60
TOKEN = "the-token-of-the-storm"


def notifications(names, split):
    """The storm as one notification, or as one for each name."""
    alerts = [
        {
            "status": "firing",
            "labels": {"alertname": f"SomethingIsWrong{n % names:04}", "instance": f"web{n}"},
            "startsAt": "2030-01-31T03:00:00Z",
        }
        for n in range(ALERTS)
    ]
    groups = names if split else 1
    return [{"groupKey": f"group {n}", "alerts": alerts[n::groups]} for n in range(groups)]


async def run(synapse, folder, names, group, split):
    """The seconds until the last name, and until the last 202. The account is new."""
    async with AsyncExitStack() as stack:
        ana = await stack.enter_async_context(new_person(synapse, folder.name, folder / "ana"))
        fleet, address = Fleet(folder / "fleet", synapse), f"127.0.0.1:{free_port()}"
        stack.callback(fleet.kill)
        bot = await fleet.agent()
        room = await ana.create_room(bot)
        fleet.write("fleet.yaml", {"http": {"listen": address}})
        hook = {"kind": "alertmanager", "token": TOKEN, "room": room.id, "group": group}
        fleet.configure(webhooks={"alerts": hook | {"do": [{"reply": "Looking into it."}]}})
        fleet.start()
        await room.joined(bot)
        headers = {"Authorization": f"Bearer {TOKEN}"}
        http = aiohttp.ClientSession(headers=headers, raise_for_status=True)
        await stack.enter_async_context(http)
        began = time.perf_counter()
        for body in notifications(names, split):
            await http.post(f"http://{address}/hooks/ops/alerts", json=body)
        stored = time.perf_counter() - began
        while len(set(re.findall(r"IsWrong\d{4}", room.shown()))) < names:
            if time.perf_counter() - began > TIMEOUT:
                break
            await asyncio.sleep(0.1)
        return time.perf_counter() - began, stored


async def measure(names, runs):
    met = True
    with tempfile.TemporaryDirectory(prefix="mxfleet-bench-") as name:
        folder, limit = Path(name), {"rc_message": None}
        async with Synapse(folder / "synapse", server_name="test.local", settings=limit) as synapse:
            for case, (split, group) in enumerate(product((False, True), repeat=2)):
                times = [
                    await run(synapse, folder / f"run{case}x{n}", names, group, split)
                    for n in range(runs)
                ]
                shown, stored = (
                    ", ".join(f"{s:.1f}" for s in each) for each in zip(*times, strict=True)
                )
                met &= max(times)[0] <= TARGET
                row = f"| `{group}` | {names if split else 1} | {shown} s | {stored} s |"
                print(row.lower(), flush=True)
    print(f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores", file=sys.stderr)
    return met


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--names", type=int, default=200, help="among the 1,000 alerts")
    parser.add_argument("--runs", type=int, default=3, help="of each of the four cases")
    options = parser.parse_args()
    return 0 if asyncio.run(measure(options.names, options.runs)) else 1


if __name__ == "__main__":
    sys.exit(main())

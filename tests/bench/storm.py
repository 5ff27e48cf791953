"""Measures how long people wait in a storm of alerts, at Synapse's default rate limit.

    python tests/bench/storm.py
    python tests/bench/storm.py --alerts 5000 --rounds 2

It prints a table, and exits 1 if a target was missed.
"""

import argparse
import asyncio
import os
import random
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer
from kit.fleet import Fleet
from kit.person import new_person
from kit.programs import free_port
from kit.sshd import Sshd
from measures import Row
from yarl import URL

from mxfleet.demo.synapse import Synapse

SLOT = 5.0  # Seconds between messages at the default limit.
TIMEOUT = 120
TOKEN = "the-token-of-the-storm"
DO = [
    {"reply": "Checked {labels.alertname}"}
]  # The alerts are one digest, so these fill the outbox.


async def open_relay(stack, upstream, statuses):
    """Passes requests on, and counts the answers to sent events. Returns its URL."""
    http = await stack.enter_async_context(aiohttp.ClientSession())

    async def relay(request):
        url, names = URL(upstream + request.raw_path, encoded=True), ("Authorization",)
        headers = {name: request.headers[name] for name in names if name in request.headers}
        data = await request.read()
        async with http.request(request.method, url, data=data, headers=headers) as reply:
            if "/send/" in request.path:
                statuses[reply.status] += 1
            body = await reply.read()
        return web.Response(body=body, status=reply.status, content_type=reply.content_type)

    app = web.Application()
    app.router.add_route("*", "/{rest:.*}", relay)
    server = TestServer(app, host="127.0.0.1")
    await server.start_server(shutdown_timeout=0.1)
    stack.push_async_callback(server.close)
    return str(server.make_url("")).rstrip("/")


async def post_alerts(address, count):
    alerts = [
        {
            "status": "firing",
            "labels": {"alertname": f"Alert{number:05}", "instance": "web1"},
            "startsAt": "2030-01-31T03:00:00Z",
        }
        for number in range(count)
    ]
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as http:
        for start in range(0, count, 100):
            body = {"alerts": alerts[start : start + 100]}
            await http.post(f"http://{address}/hooks/ops/alerts", json=body)


async def timed(room, question, answer):
    """The seconds until the answer, and its events: two if it first said that it was running."""
    since, began = len(room.events), time.perf_counter()
    await room.send(question)
    found = await room.expect(answer, since, TIMEOUT)
    return time.perf_counter() - began, len(found.events)


async def storm(stack, folder, alerts, rounds):
    synapse = Synapse(folder / "synapse", server_name="test.local", settings={"rc_message": None})
    await stack.enter_async_context(synapse)
    host = stack.enter_context(Sshd(folder / "sshd"))
    ana = await stack.enter_async_context(new_person(synapse, "ana", folder / "ana"))
    # Only the agent is limited, or the person's own 429s would count as the agent's delay.
    admin = await synapse.register("admin", admin=True)
    async with aiohttp.request(
        "POST",
        f"{synapse.url}/_synapse/admin/v1/users/{ana.id}/override_ratelimit",
        json={"messages_per_second": 0, "burst_count": 0},
        headers={"Authorization": f"Bearer {admin.access_token}"},
        raise_for_status=True,
    ):
        pass

    fleet, statuses = Fleet(folder / "fleet", synapse), Counter()
    address, relay = f"127.0.0.1:{free_port()}", await open_relay(stack, synapse.url, statuses)
    stack.callback(fleet.kill)
    uptime = {"run": "uptime", "users": [ana.id], "read_only": True}
    bot = await fleet.agent(ssh={"targets": {"web1": host.target}, "commands": {"uptime": uptime}})
    rooms = [await ana.create_room(bot, direct=True) for _ in range(3)]
    fleet.write("fleet.yaml", {"http": {"listen": address}})
    fleet.configure(
        matrix=fleet.configs["ops"]["matrix"] | {"homeserver": relay},
        webhooks={
            "alerts": {"kind": "alertmanager", "token": TOKEN, "room": rooms[0].id, "do": DO}
        },
    )
    fleet.start()
    for room in rooms:
        await room.joined(bot)
    await rooms[1].ask("!ping", "pong")

    statuses.clear()
    await post_alerts(address, alerts)
    await rooms[0].expect("Alert", timeout=TIMEOUT)
    questions = {"!ping": "pong", "!uptime web1": "exit 0"}
    waits, pauses = {}, random.Random(0)
    for number in range(rounds):
        for question, answer in questions.items():
            for where, room in (("the alert room", rooms[0]), ("others", rooms[1 + number % 2])):
                await asyncio.sleep(pauses.uniform(0, 2 * SLOT))  # So at any point of a slot.
                wait = await timed(room, question, answer)
                waits.setdefault(f"`{question}` in {where}", []).append(wait)

    for name, results in waits.items():
        each = [seconds for seconds, _ in results]
        found = f"{min(each):.1f} to {max(each):.1f} s, median {median(each):.1f}"
        if edited := [f"{seconds:.1f}" for seconds, events in results if events > 1]:
            found += f"; in two slots or more: {', '.join(edited)}"
        yield Row(f"{name}, {rounds} times", found, "at most 10 s", max(each) <= 2 * SLOT)
    share = statuses[429] / statuses.total()
    found = f"{statuses[429]} of {statuses.total()}: {share:.1%}"
    yield Row("Sends that got a 429", found, "under 10%", share < 0.1)
    shown = [int(number) for number in re.findall(r"Checked Alert(\d{5})", rooms[0].shown())]
    misplaced = sum(number != place for place, number in enumerate(shown))
    yield Row("Alerts out of order", f"{misplaced} of {len(shown)}", "none", not misplaced)
    (agent,) = (await fleet.listing("stats"))["agents"]
    found = f"{agent['outbox']} posts, the oldest for {agent['outbox_age'] or 0:.0f} s"
    yield Row("In the outbox at the end", found, "the storm lasts", agent["outbox"] > 0)


async def measure(alerts, rounds):
    met = True
    with tempfile.TemporaryDirectory(prefix="mxfleet-bench-") as folder:
        async with AsyncExitStack() as stack:
            async for row in storm(stack, Path(folder), alerts, rounds):
                met &= row.met
                verdict = "met" if row.met else "missed"
                print(f"| {row.measure} | {row.found} | {row.target} | {verdict} |", flush=True)
    print(f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores", file=sys.stderr)
    return met


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--alerts", type=int, default=500, help="how many alerts to post")
    parser.add_argument("--rounds", type=int, default=6, help="of four commands, about 35 s each")
    options = parser.parse_args()
    return 0 if asyncio.run(measure(options.alerts, options.rounds)) else 1


if __name__ == "__main__":
    sys.exit(main())

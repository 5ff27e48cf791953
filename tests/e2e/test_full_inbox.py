"""A launcher whose inbox is full."""

import json
import sys

import aiohttp
from kit.programs import free_port

TOKEN = "the-token-of-the-hook"
SMALL_INBOX = """
from mxfleet.cli import main
from mxfleet.fleet.http import webhooks

webhooks.MAX_OPEN_TURNS = 2
main()
"""


async def test_a_call_past_the_limit_gets_a_503_and_can_be_sent_again(fleet, ana):
    ops, port = await fleet.agent(), free_port()
    room = await ana.create_room(ops)
    fleet.write("fleet.yaml", {"http": {"listen": f"127.0.0.1:{port}"}})
    fleet.configure(webhooks={"alerts": {"kind": "alertmanager", "token": TOKEN, "room": room.id}})
    fleet.start(program=[sys.executable, "-c", SMALL_INBOX])
    await room.joined(ops)

    async def post(*names):
        alert = {"status": "firing", "startsAt": "2030-01-31T03:00:00Z"}
        body = json.dumps({"alerts": [alert | {"labels": {"alertname": n}} for n in names]})
        url, headers = (
            f"http://127.0.0.1:{port}/hooks/ops/alerts",
            {"Authorization": f"Bearer {TOKEN}"},
        )
        async with aiohttp.request("POST", url, data=body, headers=headers) as answer:
            return answer.status, await answer.text(), answer.headers.get("Retry-After")

    status, text, retry = await post("DiskFull", "HighLoad", "HostDown")
    assert (status, retry) == (503, "10") and "is full" in text
    assert (await post("DiskFull"))[0] == 202
    await room.expect("DiskFull")

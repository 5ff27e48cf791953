"""The ways in which real senders call a webhook, through a real launcher."""

import asyncio
import base64
import hmac
import json
from io import BytesIO
from urllib.parse import urlencode

import aiohttp
from kit.fleet import settle
from kit.programs import free_port

from mxfleet.core.webhooks import alertmanager
from mxfleet.fleet.http.webhooks import MAX_UNVERIFIED

NEW, OLD = "the+new:token", "the-old-token"


def sign(body, token=NEW):
    return hmac.new(token.encode(), body.encode(), "sha256").hexdigest()


def proofs(token, body):
    return [
        {"Authorization": f"bearer {token}"},
        {"Authorization": "Basic " + base64.b64encode(f"any:{token}".encode()).decode()},
        {"X-Gitlab-Token": token, "Authorization": "Basic é"},
        {"X-Hub-Signature-256": f"sha256={sign(body, token)}"},
        {"X-Gitea-Signature": sign(body, token)},
        {"X-Forgejo-Signature": sign(body, token)},
    ]


async def test_senders(fleet, ana):
    ops, port = await fleet.agent(), free_port()
    room = await ana.create_room(ops)
    fleet.write("fleet.yaml", {"http": {"listen": f"127.0.0.1:{port}"}})
    hook = {"kind": "json", "token": [NEW, OLD], "room": room.id}
    builds = hook | {"token_in_url": True, "when": {"run.ok": False, "run.n": [1, 2]}}
    fleet.configure(webhooks={"ci": builds, "alerts": hook | {"kind": "alertmanager"}})
    fleet.start()
    await room.joined(ops)

    async def post(name, body, headers=None):
        url = f"http://127.0.0.1:{port}/hooks/ops/{name}"
        async with aiohttp.request("POST", url, data=body, headers=headers) as answer:
            return answer.status

    async def begin(line, headers):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(f"POST /hooks/ops/{line}\r\nHost: x\r\n{headers}\r\n\r\n".encode())
        return reader, writer

    unwanted = json.dumps({"text": "unwanted", "run": {"ok": True, "n": 1}})
    for name, token, status in [("ci", NEW, 202), ("ci", OLD, 202), ("ci", "x", 401)]:
        assert {await post(name, unwanted, each) for each in proofs(token, unwanted)} == {status}
    for name in ("ci", "none"):
        assert {await post(name, unwanted, each) for each in proofs("", unwanted)} == {401}
    assert [await post(f"{name}?token={NEW}", "{}") for name in ("ci", "alerts")] == [202, 401]

    # Bodies that never end hold a bounded number of places, and keep no sender out.
    stalled = "X-Gitea-Signature: 0\r\nContent-Length: 9"
    slow = [await begin("ci HTTP/1.1", stalled) for _ in range(MAX_UNVERIFIED + 1)]
    assert b" 503 " in await slow[0][0].readline()
    wanted = json.dumps({"text": f"wanted {OLD}", "run": {"ok": False, "n": 2}})
    form = urlencode({"payload": wanted})
    for signed in (form, wanted):  # As GitHub signs a form, and as Gitea does.
        headers = {"X-Hub-Signature-256": f"sha256={sign(signed)}", "X-GitHub-Delivery": "1"}
        assert await post("ci", form, headers) == 202
    await room.expect("wanted •••")

    broken = await begin("ci?token=the%2Bnew%3Atoken HTTP/9.x", "A: b")
    assert b" 400 " in await broken[0].readline()
    size = f"X-Gitlab-Token: {NEW}\r\nContent-Length: {alertmanager.LARGEST_BODY + 1}"
    huge = await begin("alerts HTTP/1.1", size)
    assert b" 413 " in await huge[0].readline()
    await room.expect("over 64 MiB")
    for _, writer in (*slow, broken, huge):
        writer.close()

    alert = {"status": "firing", "labels": {"alertname": "Big", "pad": "x" * 200}}
    alert["startsAt"] = "2030-01-31T03:00:00Z"
    group = json.dumps({"alerts": [alert] * 10_000, "truncatedAlerts": 7})
    assert await post("alerts", BytesIO(group.encode()), proofs(NEW, "")[0]) == 202
    await room.expect("too large: 7")
    firing = await room.expect("Big")
    alert |= {"status": "resolved", "startsAt": "2030-01-31T04:00:00Z"}
    assert await post("alerts", json.dumps({"alerts": [alert]}), proofs(NEW, "")[0]) == 202
    assert (await room.expect("Resolved")).id == firing.id

    await settle(room)
    assert len([each for each in room.answers() if "wanted" in each.text]) == 1
    assert "the%2Bnew" not in fleet.log and NEW not in fleet.log and "Traceback" not in fleet.log

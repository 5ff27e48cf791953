"""The outbox as the operator sees it, with a real launcher and a real rate limit."""

import re

import aiohttp
from kit.homeserver import unique
from kit.programs import free_port


async def test_stats_and_metrics_show_what_waits(fleet, homeserver, ana):
    ops, address = await fleet.agent(), f"127.0.0.1:{free_port()}"
    fleet.write("fleet.yaml", {"http": {"listen": address}})
    fleet.start()
    room = await ana.dm(ops)
    admin = await homeserver.register(unique("admin"), admin=True)
    async with aiohttp.request(
        "POST",
        f"{homeserver.url}/_synapse/admin/v1/users/{ops}/override_ratelimit",
        json={"messages_per_second": 1, "burst_count": 0},  # Nothing gets through.
        headers={"Authorization": f"Bearer {admin.access_token}"},
        raise_for_status=True,
    ):
        pass
    await room.send("!ping")
    await fleet.sees(lambda views: (views["ops"].outbox_age or 0) > 1)

    (agent,) = (await fleet.listing("stats"))["agents"]
    assert agent["outbox"] == 1 and agent["outbox_age"] >= 1
    assert re.search(r"OUTBOX\n.* 1, oldest \d", (await fleet.cli("stats")).stdout)
    async with aiohttp.request("GET", f"http://{address}/metrics") as response:
        metrics = await response.text()
    assert 'mxfleet_agent_outbox_length{agent="ops"} 1.0' in metrics
    assert re.search(r'mxfleet_agent_outbox_age_seconds{agent="ops"} [1-9]', metrics)

"""A fleet that has lived on SQLite moves to a real PostgreSQL, and then to another machine."""

import shutil

from kit.fleet import request, settle
from kit.postgres import SECRET


async def test_a_fleet_moves_with_its_device_its_keys_and_its_open_approval(
    fleet, postgres_url, postgres_server, ssh, host, ana
):
    async def refused(*command):
        result = await fleet.cli(*command)
        assert result.returncode == 1 and "Traceback" not in result.stderr
        return result.stderr

    ops = await fleet.agent(ssh=ssh(ana, note={"approval": "confirm"}))
    fleet.start()
    room = await ana.dm(ops)
    code = await request(room, "!note web1 moved")
    devices = await ana.request("POST", "keys", "query", body={"device_keys": {ops: []}})

    fleet.write("fleet.yaml", {"database": postgres_url})
    fleet.env["MXFLEET_SECRET"] = SECRET
    assert "a launcher is running" in await refused("migrate")
    await fleet.stop()
    await room.send("!ping meanwhile")
    assert "mxfleet migrate" in await refused("run")
    moved = await fleet.cli("migrate")
    assert moved.returncode == 0 and "Crypto stores: 1" in moved.stdout, moved.stderr
    shutil.rmtree(fleet.folder / "data")

    fleet.env["MXFLEET_SECRET"] = "not the one"
    before = postgres_server.dump(postgres_url)
    assert "MXFLEET_SECRET is not the one" in await refused("run")
    assert postgres_server.dump(postgres_url) == before

    fleet.env["MXFLEET_SECRET"] = SECRET
    fleet.start()
    await room.expect("pong meanwhile")
    await room.ask(f"!approve {code}", "exit 0")
    await settle(await ana.dm(ops))
    assert host.ran() == [["moved"]]
    assert devices == await ana.request("POST", "keys", "query", body={"device_keys": {ops: []}})
    assert (await fleet.cli("audit", "verify")).returncode == 0
    assert not list((fleet.folder / "data").rglob("*.db"))

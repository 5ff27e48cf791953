"""The dashboard beside a real launcher, Synapse, sshd and PostgreSQL."""

import asyncio
import shutil

from kit.dashboard import watching
from kit.fleet import request
from kit.models import Reply
from kit.postgres import SECRET

from mxfleet.fleet.admin.daemon import kill_launcher
from mxfleet.fleet.process.lock import is_locked


async def test_a_fleet_is_started_watched_and_killed(fleet, model, host, ssh, ana, bo):
    llm = await model(Reply("hello", usage=(1200, 34)), "ollama")
    ops = await fleet.agent(
        ssh=ssh(ana, bo, note={"approval": "second_person"}), llm={"primary": llm.config}
    )
    try:
        async with watching(fleet.folder) as board:
            await board.press("6", "s")
            await board.shows("(?s)This machine, PID.*1 running")
            await (await ana.dm(ops)).ask("hi", "hello")
            await board.press("4")
            await board.shows("ops +1234 .*·▇")

            asker, approver = await ana.room(ops, bo)
            code = await request(asker, "!note web1 fix")
            await board.press("2")
            await board.shows(f"(?s){code} +10 min +ops.*Needs 1 of {bo.id}")
            await approver.ask(f"!approve {code}", "exit 0")
            await board.shows("Nothing is waiting")
            await board.press("3")
            await board.shows("(?s)exit 0 +ops.*approved +ops +@bo")

            await board.press("1", "enter", "l")
            await board.shows("info ops running")
            await board.press("escape", "k", "y")
            await board.shows("ops: stopped")
            await board.press("s")
            await board.shows("ops: running")
            await asker.ask("!ping", "pong")

            await board.press("6", "k", "y")
            await board.shows("The launcher was killed")
            assert not is_locked(fleet.folder / "data")
    finally:
        await kill_launcher(fleet.folder / "data")


async def test_another_machine_controls_the_fleet_through_postgresql_and_survives_an_outage(
    fleet, postgres_server, postgres_url, tmp_path
):
    await fleet.agent()
    fleet.write("fleet.yaml", {"database": postgres_url})
    fleet.write(".env", f"MXFLEET_SECRET='{SECRET}'")
    elsewhere = shutil.copytree(fleet.folder, tmp_path / "elsewhere")
    fleet.start()
    async with watching(elsewhere) as board:
        await board.press("6")
        await board.shows("(?s)No launcher is running on this machine.*1 running")
        await board.press("X", "y")
        await board.shows("1 stopped")
        await asyncio.to_thread(postgres_server.stop)
        try:
            await board.shows("(?s)Not live.*1 stopped")
        finally:
            await asyncio.to_thread(postgres_server.start)
        await board.drops("Not live")
        await board.shows(f":{fleet.process.pid}: up")
        await board.press("S")
        await board.shows("1 running")
    assert not is_locked(elsewhere / "data")

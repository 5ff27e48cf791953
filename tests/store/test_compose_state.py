"""The compose file's guard against starting anew beside state that is still in SQLite."""

import asyncio
from pathlib import Path

import yaml
from kit.postgres import SECRET
from typer.testing import CliRunner

from mxfleet.cli.app import app
from mxfleet.store.database import open_database
from mxfleet.store.kv import KVStore

COMPOSE = Path(__file__).parents[2] / "deploy/compose.postgresql.yaml"


async def test_no_launcher_starts_until_the_state_has_moved(tmp_path, postgres_url):
    services = yaml.safe_load(COMPOSE.read_text())["services"]
    assert services["state"]["tmpfs"] == ["/tmp"]
    for name in ("launcher-a", "launcher-b"):
        assert services[name]["depends_on"]["state"] == {
            "condition": "service_completed_successfully"
        }

    async def run(*command):
        arguments, env = [*command, "-C", str(tmp_path)], {"MXFLEET_SECRET": SECRET}
        return await asyncio.to_thread(CliRunner().invoke, app, arguments, env=env)

    check = services["state"]["command"]
    (tmp_path / "agents").mkdir()
    async with open_database(tmp_path / "data") as database:
        await KVStore(database, "ops").change({"cursor": "s1"})
    assert (await run(*check)).exit_code == 2
    (tmp_path / "fleet.yaml").write_text(f"database: {postgres_url}\n")
    refused = await run(*check)
    assert refused.exit_code == 1 and "mxfleet migrate" in refused.output
    assert (await run("migrate")).exit_code == 0
    assert (await run(*check)).exit_code == 0

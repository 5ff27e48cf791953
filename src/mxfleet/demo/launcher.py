"""Writes the demo's fleet folder as an operator would, and runs `mxfleet run` in it."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import yaml

from mxfleet.config import Fleet, load_fleet
from mxfleet.config.scaffold import write_fleet
from mxfleet.demo import DemoError
from mxfleet.demo.host import ADDRESS, Host
from mxfleet.demo.model import ModelChoice
from mxfleet.demo.process import python_command, tail
from mxfleet.demo.synapse import Account

# These variables are not passed on: they would override .env, and may belong to a real fleet.
_FLEET_VARIABLE_PREFIXES = ("MATRIX_", "SSH_", "ENABLE_", "DEMO_", "MXFLEET_")


@dataclass(frozen=True)
class Launcher:
    """A running launcher process, with its fleet and its log file."""

    fleet: Fleet
    process: asyncio.subprocess.Process
    log: Path

    async def watch(self) -> NoReturn:
        """Wait for the launcher to exit, then raise `DemoError`."""
        status = await self.process.wait()
        raise DemoError(f"The launcher ended with status {status}. {self.log_tail()}")

    def log_tail(self) -> str:
        """Return the end of the launcher's log, for an error message."""
        return f"The end of its log:\n{tail(self.log, 10)}"


def write_folder(
    folder: Path,
    homeserver: str,
    agents: Mapping[str, Account],
    people: Sequence[str],
    host: Host,
    model: ModelChoice | None,
) -> None:
    """Write the example fleet, configured for the demo's accounts, SSH host and model."""
    write_fleet(folder)
    variables = {
        "MATRIX_HOMESERVER": homeserver,
        "MATRIX_OWNER": people[0],
        "ENABLE_OPS": "true",
        "ENABLE_CODER": "true",
        "SSH_HOST": ADDRESS,
        "SSH_PORT": str(host.port),
        "SSH_USER": "demo",
        "SSH_KEY_FILE": os.path.relpath(host.key_file, folder / "agents" / "ops"),
        "SSH_HOST_KEY": host.host_key,
    }
    for name, account in agents.items():
        variables[f"MATRIX_USER_{name.upper()}"] = account.user_id
        variables[f"MATRIX_TOKEN_{name.upper()}"] = account.access_token
    (folder / ".env").write_text("".join(f"{k}='{v}'\n" for k, v in variables.items()))
    # Raise the rate limit, because piped lines arrive faster than anyone types.
    defaults: dict[str, object] = {"limits": {"messages_per_minute": 10_000}}
    if model:
        defaults["llm"] = {"primary": dict(model.config)}
    settings = {"groups": {"oncall": list(people)}, "defaults": defaults}
    (folder / "fleet.yaml").write_text(yaml.safe_dump(settings))


@asynccontextmanager
async def open_launcher(folder: Path, model: ModelChoice | None) -> AsyncIterator[Launcher]:
    """Check the fleet's configs and start a launcher. On exit, kill it."""
    environ = {k: v for k, v in os.environ.items() if not k.startswith(_FLEET_VARIABLE_PREFIXES)}
    environ |= model.variables if model else {}
    fleet = await asyncio.to_thread(load_fleet, folder, environ)
    if problems := dict.fromkeys(str(each) for found in fleet.broken.values() for each in found):
        raise DemoError("\n".join(["The demo's agents cannot start:", *problems]))
    log = folder / "launcher.log"
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            *python_command("mxfleet", "run"),
            cwd=folder,
            env=environ,
            stdin=asyncio.subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield Launcher(fleet, process, log)
    finally:
        with suppress(ProcessLookupError):
            process.kill()  # A clean stop is not needed, because the folder is deleted.
        await process.wait()

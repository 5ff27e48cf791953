"""The fleet's folder, as an operator would fill it in, and `mxfleet run` on it."""

import asyncio
import os
import sys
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
from mxfleet.demo.synapse import Account

# Its standard input is a pipe from us, so it ends when we do, however we end.
_LAUNCH = """
import os, runpy, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
runpy.run_module("mxfleet", run_name="__main__")
"""

# The real environment wins over .env, and may describe someone's real fleet.
_OF_A_FLEET = ("MATRIX_", "SSH_", "ENABLE_", "DEMO_", "MXFLEET_")


@dataclass(frozen=True)
class Launcher:
    fleet: Fleet
    process: asyncio.subprocess.Process
    log: Path

    async def watch(self) -> NoReturn:
        status = await self.process.wait()
        raise DemoError(f"The launcher ended with status {status}. {self.last_words()}")

    def last_words(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines()
        return "\n".join(["The end of its log:", *lines[-10:]])


def write_folder(
    folder: Path,
    homeserver: str,
    agents: Mapping[str, Account],
    people: Sequence[str],
    host: Host,
    model: ModelChoice | None,
) -> None:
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
    # Piped lines come faster than anyone types.
    defaults: dict[str, object] = {"limits": {"messages_per_minute": 10_000}}
    if model:
        defaults["llm"] = {"primary": dict(model.config)}
    settings = {"groups": {"oncall": list(people)}, "defaults": defaults}
    (folder / "fleet.yaml").write_text(yaml.safe_dump(settings))


@asynccontextmanager
async def open_launcher(folder: Path, model: ModelChoice | None) -> AsyncIterator[Launcher]:
    environ = {k: v for k, v in os.environ.items() if not k.startswith(_OF_A_FLEET)}
    environ |= model.variables if model else {}
    fleet = await asyncio.to_thread(load_fleet, folder, environ)
    if problems := dict.fromkeys(str(each) for found in fleet.broken.values() for each in found):
        raise DemoError("\n".join(["The demo's agents cannot start:", *problems]))
    log = folder / "launcher.log"
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-c", _LAUNCH, "run"),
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
            process.kill()  # Nothing that it would finish is kept.
        await process.wait()

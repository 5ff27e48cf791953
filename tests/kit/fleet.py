"""A fleet's folder with a real launcher in it, as its own process.

ops = await fleet.agent(ssh=ssh(ana))
fleet.start()
await (await ana.dm(ops)).ask("!note web1 hello", "exit 0")
"""

import asyncio
import json
import os
import re
import secrets
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import yaml

from kit.homeserver import unique
from kit.person import WAIT_TIMEOUT, eventually
from mxfleet.config import load_fleet
from mxfleet.fleet.admin.daemon import kill_launcher
from mxfleet.fleet.admin.errors import ControlError
from mxfleet.fleet.admin.status import overview
from mxfleet.store.database import open_database

PING = {"when": {"command": "ping"}, "do": [{"reply": "pong {args}"}]}
MXFLEET = [sys.executable, "-m", "mxfleet"]


class Fleet:
    """A fleet's folder, and the launcher process that runs it."""

    def __init__(self, folder, homeserver):
        (folder / "agents").mkdir(parents=True)
        self.folder, self.homeserver = folder, homeserver
        self.accounts, self.configs = {}, {}
        self.env = dict(os.environ)
        self.process = None
        self._log = folder.with_name(f"{folder.name}.log")

    def write(self, name, content):
        """Write text, or a value as YAML, to a file in the folder."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
        )
        return path

    async def agent(self, name="ops", *, rules=(), **config):
        """Register and configure an agent that answers `!ping`. Returns its user ID."""
        account = self.accounts[name] = await self.homeserver.register(unique(name))
        matrix = {"homeserver": self.homeserver.url, "user_id": account.user_id}
        self.configs[name] = {
            "matrix": matrix | {"access_token": account.access_token},
            "access": {"users": ["@*:test.local"]},
            "limits": {"messages_per_minute": 10_000},
        }
        self.configure(name, rules=[PING, *rules], **config)
        return account.user_id

    def configure(self, name="ops", **config):
        """Change top-level keys in an agent's config."""
        self.configs[name] |= config
        self.write(f"agents/{name}/config.yaml", self.configs[name])

    def start(self, *arguments, program=MXFLEET):
        """Start `mxfleet run`, without waiting for it to be ready."""
        with self._log.open("ab") as log:
            command = [*program, "-C", self.folder, "run", *arguments]
            self.process = subprocess.Popen(
                command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    async def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return await asyncio.to_thread(self.process.wait)

    def kill(self):
        """Send SIGKILL, and wait for the exit."""
        if self.process:
            self.process.kill()
            self.process.wait()

    async def restart(self):
        """Stop the launcher and start it again."""
        await self.stop()
        self.start()

    @property
    def log(self):
        """Everything that the launcher has printed."""
        return self._log.read_text() if self._log.exists() else ""

    async def logs(self, pattern):
        """Wait until the log matches the pattern."""
        return await eventually(lambda: re.search(pattern, self.log), f"{pattern!r} in the log")

    async def cli(self, *arguments, typed=""):
        """Run an `mxfleet` command, with `typed` as its input."""
        command = [*MXFLEET, "-C", self.folder, *arguments]
        options = {"env": self.env, "input": typed, "capture_output": True, "text": True}
        return await asyncio.to_thread(subprocess.run, command, timeout=120, **options)

    async def listing(self, command="list"):
        """Return a command's `--json` output, parsed."""
        return json.loads((await self.cli(command, "--json")).stdout)

    async def overview(self):
        """What `stats` would show, without the cost of a process."""
        fleet = await asyncio.to_thread(load_fleet, self.folder, self.env)
        async with open_database(fleet.data, fleet.postgres) as database:
            return await overview(fleet, database)

    async def sees(self, condition):
        """Wait until the condition is true for the agents' views (by ID), and return them."""
        deadline = time.monotonic() + WAIT_TIMEOUT
        while not condition(views := {view.id: view for view in (await self.overview()).agents}):
            assert time.monotonic() < deadline, f"timed out; the last state was {views}"
            await asyncio.sleep(0.1)
        return views

    async def reaches(self, **states):
        """Wait until each named agent is in the given state."""
        return await self.sees(lambda views: all(views[k].state == v for k, v in states.items()))

    def end_background(self):
        """End the launcher that `mxfleet start` left in this folder, if there is one."""
        with suppress(ControlError), ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, kill_launcher(self.folder / "data")).result()

    async def audit(self, *filters):
        """Return the audit entries that match the command-line filters."""
        listing = await self.cli("audit", "--json", *filters)
        return [json.loads(line) for line in listing.stdout.splitlines()]


async def settle(room):
    """Wait until the agent has handled everything that this person has sent here."""
    word = secrets.token_hex(4)
    await room.ask(f"!ping {word}", f"pong {word}")


async def request(room, body, extra=None):
    """Send something that needs approval. Returns the code."""
    pattern = r"!approve (\w+)"
    return re.search(pattern, (await room.ask(body, pattern, extra)).text)[1]


@pytest.fixture
def fleet(tmp_path, homeserver):
    """An empty fleet. Its launcher is killed after the test."""
    made = Fleet(tmp_path / "fleet", homeserver)
    yield made
    made.kill()
    made.end_background()
    print(made.log[-5000:])


@pytest.fixture
def ssh(host):
    """Makes an `ssh` section with the target web1 and `!note web1 WORD`, which is recorded."""

    def section(*people, note=None, commands=None, **more):
        recorded = {"run": f"{host.record} {{word}}", "args": {"word": r"\w+"}} | (note or {})
        granted = {"users": [getattr(person, "id", person) for person in people]}
        every = {name: granted | c for name, c in ({"note": recorded} | (commands or {})).items()}
        return {"targets": {"web1": host.target}, "commands": every} | more

    return section

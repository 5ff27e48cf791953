"""The measures on many hosts: time beside ansible-core, and the launcher's peak memory.

Every host is one OpenSSH server on loopback, and each gets a connection of its own.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

import asyncssh
from contenders import Mxfleet
from kit.sshd import Sshd
from measures import Row
from timing import open_chat

PARALLEL = 8  # mxfleet's default. Ansible gets as many forks.
STEPS = 4
ROUNDS = 3
TIMEOUT = 300
SETTLE = 0.5  # Seconds for a client to see that its connections are gone.
MOST_MEMORY = 200  # MiB.

# In the order of a round: (lines on each host, on new connections, the limit on the ratio).
CASES = {
    "One command on {count} hosts, new connections": (1, True, 0.25),
    "One command on {count} hosts, warm connections": (1, False, 0.15),
    "Four steps on {count} hosts, new connections": (STEPS, True, 0.2),
    "Four steps on {count} hosts, warm connections": (STEPS, False, 0.2),
}

ANSIBLE_CONFIG = """\
[defaults]
inventory = inventory.json
forks = {forks}
gathering = explicit
strategy = free
[ssh_connection]
ssh_args = -F /dev/null -o ControlMaster=auto -o ControlPersist=600s -o IdentityAgent=none
  -o UserKnownHostsFile={folder}/known_hosts
usetty = false
"""


class Hosts:
    """The server, its hosts' names, and a line that leaves proof that it ran."""

    def __init__(self, stage, count):
        # Left alone, the two clients would choose key exchanges of very different cost.
        server = Sshd(stage.folder / "sshd", options=["KexAlgorithms curve25519-sha256"])
        self.server = stage.stack.enter_context(server)
        self.names = [f"web{number:04}" for number in range(1, count + 1)]
        self._proof = server.folder / "proof"
        self.line = f"echo >> {self._proof}"

    async def time(self, contender, lines, *, new):
        """The seconds that a contender takes, once its lines and logins are counted as right."""
        if new:
            self.server.drop_connections()
            await asyncio.sleep(SETTLE)
        self._proof.write_text("")
        before, count = self.server.logins(), len(self.names)
        seconds = await contender.run(lines)
        found = len(self._proof.read_text()), self.server.logins() - before
        assert found == (lines * count, count if new else 0), f"lines and logins: {found}"
        return seconds


class InChat:
    """A real launcher, timed from before the message is encrypted until its result is decrypted."""

    async def start(self, stage, hosts):
        ana, self.fleet = await stage.person(), stage.contender(Mxfleet)
        common = {"users": [ana.id], "parallel": PARALLEL}
        commands = {
            "once": common | {"run": hosts.line},
            "deploy": common | {"steps": [{"run": hosts.line}] * STEPS, "batches": ["100%"]},
        }
        targets = {name: {"tags": ["web"]} for name in hosts.names}
        ssh = {"defaults": hosts.server.target, "targets": targets, "commands": commands}
        (bot,) = await self.fleet.run(ssh=ssh)
        self._chat = await open_chat(ana, bot)
        return self

    async def run(self, lines):
        typed = "!once web" if lines == 1 else "!deploy web"
        return await self._chat.ask(typed, r"^\W*(exit 0|Done)", TIMEOUT)


class Ansible:
    """ansible-core at its quickest: `raw` tasks, no facts, no terminal, and ControlPersist."""

    def __init__(self, folder, hosts):
        folder.mkdir()
        self._folder, self._line, target = folder, hosts.line, hosts.server.target
        shared = {f"ansible_{key}": target[key] for key in ("host", "port", "user")}
        shared["ansible_ssh_private_key_file"] = target["key_file"]
        # By default, hosts with the same address would share one connection.
        own = {name: {"ansible_control_path": f"{folder}/{name}"} for name in hosts.names}
        files = {
            "ansible.cfg": ANSIBLE_CONFIG.format(forks=PARALLEL, folder=folder),
            "known_hosts": f"[{target['host']}]:{target['port']} {target['host_key']}\n",
            "inventory.json": json.dumps({"web": {"hosts": own, "vars": shared}}),
            "deploy.json": json.dumps([{"hosts": "web", "tasks": [{"raw": hosts.line}] * STEPS}]),
        }
        for name, text in files.items():
            (folder / name).write_text(text)

    async def run(self, lines):
        once = "ansible", "web", "-m", "raw", "-a", self._line
        program, *arguments = once if lines == 1 else ("ansible-playbook", "deploy.json")
        env = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "HOME": str(self._folder)}
        with (self._folder / "log").open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "check": True}
            command, began = [Path(sys.executable).with_name(program), *arguments], time.monotonic()
            await asyncio.to_thread(subprocess.run, command, cwd=self._folder, env=env, **options)
        return time.monotonic() - began


class Bare:
    """asyncssh alone, with no chat, gate or journal: what the logins and the shells cost."""

    def __init__(self, hosts):
        self._hosts, self._connections, target = hosts, {}, hosts.server.target
        self._connect = partial(
            asyncssh.connect,
            target["host"],
            target["port"],
            username=target["user"],
            client_keys=asyncssh.load_keypairs(target["key_file"]),
            known_hosts=([asyncssh.import_public_key(target["host_key"])], [], []),
            preferred_auth="publickey",
            config=None,
            agent_path=None,
            gss_host=None,
            x509_trusted_certs=None,
        )

    async def run(self, lines):
        async def work(names):
            for name in names:
                if name not in self._connections or self._connections[name].is_closed():
                    self._connections[name] = await self._connect()
                for _ in range(lines):
                    await self._connections[name].run(self._hosts.line, check=True)

        names, began = iter(self._hosts.names), time.monotonic()
        await asyncio.gather(*(work(names) for _ in range(PARALLEL)))
        return time.monotonic() - began


def _span(values):
    return f"{min(values):.2f} to {max(values):.2f}"


async def ansible(stage, scale):
    """The contenders take turns. A limit is met only if every round meets it."""
    hosts = Hosts(stage, max(4, round(100 * scale)))
    ours, theirs = await InChat().start(stage, hosts), Ansible(stage.folder / "ansible", hosts)
    bare, cases, seconds = Bare(hosts), list(CASES.items()), defaultdict(list)
    for number in range(ROUNDS):
        for pair in (cases[:2], cases[2:]):  # A warm case uses the connections of the one before.
            for contender in (theirs, ours, bare) if number % 2 else (bare, ours, theirs):
                for name, (lines, new, _) in pair:
                    seconds[name, contender].append(await hosts.time(contender, lines, new=new))
    for name, (_, _, limit) in cases:
        mine, other = seconds[name, ours], seconds[name, theirs]
        ratios = [a / b for a, b in zip(mine, other, strict=True)]
        found = f"{_span(mine)} s, against {_span(other)}: {_span(ratios)}"
        found += f", median {median(ratios):.2f} (asyncssh alone: {_span(seconds[name, bare])} s)"
        title = name.format(count=len(hosts.names))
        yield Row(title, found, f"at most {limit}", max(ratios) <= limit)


async def thousand(stage, scale):
    """The launcher keeps every connection open, so this is the worst case."""
    hosts = Hosts(stage, max(4, round(1000 * scale)))
    ours = await InChat().start(stage, hosts)
    seconds = await hosts.time(ours, 1, new=True)
    await asyncio.sleep(SETTLE)  # For what follows the result.
    peak, title = ours.fleet.peak_rss, f"Peak RSS with one command on {len(hosts.names):,} hosts"
    found = f"{peak:.1f} MiB, in {seconds:.1f} s"
    yield Row(title, found, f"at most {MOST_MEMORY} MiB", peak <= MOST_MEMORY)


MEASURES = {each.__name__: each for each in (ansible, thousand)}

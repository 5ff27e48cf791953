"""Sends SSH commands through kills and homeserver restarts, and counts what became of them.

    python tests/bench/soak.py
    python tests/bench/soak.py --postgres
    python tests/bench/soak.py --commands 100 --kills 5 --restarts 1 --seed 7

With --postgres, two launchers share two agents, and are struck in turn: half of the kills become
freezes. It exits 1 if a command was lost, repeated, answered out of order or answered wrongly.
"""

import argparse
import asyncio
import random
import re
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from itertools import cycle, pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from kit.fleet import Fleet, settle
from kit.person import eventually, new_person
from kit.postgres import SECRET, run_postgres
from kit.sshd import Sshd

from mxfleet.demo.synapse import Synapse

WORD = re.compile(r"\bjob\d+\b")
FAULTS = ("lost", "repeated", "out of order", "wrong")


def count(sent, shown, runs):
    """`sent` has each room's words, `shown` its messages in order, and `runs` what the host ran."""
    ran, found = Counter(runs), {name: [] for name in ("done", "unknown", *FAULTS)}
    for room, words in sent.items():
        answers = defaultdict(list)
        for text in shown[room]:
            if match := WORD.search(text):
                answers[match[0]].append(text)
        for word in words:
            found[_fate(answers.get(word, []), ran[word])].append(word)
        place = {word: at for at, word in enumerate(words)}
        found["wrong"] += [word for word in answers if word not in place]
        order = pairwise(word for word in answers if word in place)
        found["out of order"] += [late for early, late in order if place[early] > place[late]]
    return found


def _fate(answers, runs):
    if runs > 1 or len(answers) > 1:
        return "repeated"
    if not answers or "Running" in answers[0]:
        return "lost"
    if "Outcome unknown" in answers[0]:
        return "unknown"
    return "done" if "exit 0" in answers[0] and runs else "wrong"


async def agents_of(launcher):
    """The IDs of the agents that this launcher runs."""
    mark, views = f":{launcher.process.pid}", (await launcher.overview()).agents
    return {view.id for view in views if view.state == "running" and view.launcher.endswith(mark)}


async def owns_an_agent(launcher):
    """Wait until it does, and return their IDs. Killing an idle launcher would prove nothing."""
    while not (agents := await agents_of(launcher)):
        assert launcher.process.poll() is None, "a launcher has ended by itself"
        await asyncio.sleep(0.5)
    return agents


class Driver:
    def __init__(self, launchers, homeserver, rooms, seed):
        self.homeserver, self.rooms = homeserver, rooms
        self.alone, self._in_turn = len(launchers) == 1, cycle(launchers)
        self.random = random.Random(seed)
        self.sent = {room.id: [] for room in rooms}
        self.faults = Counter()

    async def drive(self, commands, kills, restarts):
        """Inject each failure while some of the commands are being sent and handled."""
        freezes = 0 if self.alone else kills // 2
        faults = [self._kill] * (kills - freezes) + [self._freeze] * freezes
        faults += [self._restart_homeserver] * restarts
        self.random.shuffle(faults)
        shares = len(faults) + 1
        for number, fault in enumerate([*faults, None]):
            launcher, words = next(self._in_turn), defaultdict(list)
            if not self.alone:
                await owns_an_agent(launcher)
            for job in range(commands * number // shares, commands * (number + 1) // shares):
                words[self.random.randrange(len(self.rooms))].append(f"job{job}")
            async with asyncio.TaskGroup() as together:
                for at, share in words.items():
                    together.create_task(self._send(self.rooms[at], share))
                if fault:
                    await fault(launcher)
            print(f"{number + 1}/{shares}", end="\r", file=sys.stderr)
        for room in self.rooms:  # Answers come in order, so this one is the last.
            since = len(room.events)
            await room.send("!ping last")
            await room.expect("pong last", since, timeout=float("inf"))

    async def _send(self, room, words):
        for word in words:
            self.sent[room.id].append(word)
            await room.send(f"!note web1 {word}")

    async def _away(self):
        """For less than a lease lasts, or for long enough that the other takes over."""
        await asyncio.sleep(0 if self.alone else self.random.uniform(0, 12))

    async def _freeze(self, launcher):
        await self._at_work()
        launcher.process.send_signal(signal.SIGSTOP)
        await self._away()
        launcher.process.send_signal(signal.SIGCONT)
        self.faults["freezes"] += 1

    async def _kill(self, launcher):
        if self.random.random() < 0.2:  # While it starts, or catches up.
            await asyncio.sleep(self.random.uniform(0, 3))
        else:
            await self._at_work()
        launcher.kill()
        await self._away()
        launcher.start()
        self.faults["kills"] += 1

    async def _restart_homeserver(self, launcher):
        await self._at_work()
        await self.homeserver.stop()
        await self.homeserver.start()
        self.faults["homeserver restarts"] += 1

    async def _at_work(self):
        def seen():
            return sum(len(room.events) for room in self.rooms)

        enough, pause = seen() + self.random.randint(1, 12), self.random.uniform(0, 0.3)
        with suppress(AssertionError):  # There may be less than that to answer.
            await eventually(lambda: seen() >= enough, timeout=20)
        await asyncio.sleep(pause)


async def _prepare(folder, homeserver, ssh, url):
    """A folder and an agent for each launcher."""
    names = ("one", "two") if url else ("one",)
    first, *others = launchers = [Fleet(folder / name, homeserver) for name in names]
    agents = [await first.agent(name, ssh=ssh) for name in names]
    for other in others:
        shutil.copytree(first.folder / "agents", other.folder / "agents", dirs_exist_ok=True)
    for launcher in launchers if url else ():
        launcher.write("fleet.yaml", {"database": url})
        launcher.env["MXFLEET_SECRET"] = SECRET
    return launchers, agents


async def start_synapse(stack, folder):
    """Return a homeserver, and a person on it."""
    # With its cache on, Synapse would hide a batch that a quick restart had lost.
    settings = {"caches": {"sync_response_cache_duration": 0}}
    homeserver = Synapse(folder / "synapse", server_name="test.local", settings=settings)
    await stack.enter_async_context(homeserver)
    return homeserver, await stack.enter_async_context(
        new_person(homeserver, "ana", folder / "ana")
    )


async def start_fleet(stack, folder, ana, ssh, options):
    """Return the running launchers, and the person's rooms with their agents."""
    ssh["max_age"] = 2 * options.seconds  # Or a slow machine would look like a bug.
    url = stack.enter_context(run_postgres()).new_database() if options.postgres else ""
    launchers, agents = await _prepare(folder, ana.homeserver, ssh, url)
    for launcher in launchers:
        stack.callback(launcher.kill)
        launcher.start()
    rooms = [await ana.dm(agents[at % len(agents)]) for at in range(options.rooms)]
    await asyncio.gather(*map(settle, rooms))
    return launchers, rooms


async def soak(options, folder):
    async with AsyncExitStack() as stack:
        homeserver, ana = await start_synapse(stack, folder)
        host = stack.enter_context(Sshd(folder / "sshd"))
        note = {"run": f"{host.record} {{word}}", "args": {"word": r"\w+"}, "users": [ana.id]}
        ssh = {"targets": {"web1": host.target}, "commands": {"note": note}}
        launchers, rooms = await start_fleet(stack, folder, ana, ssh, options)

        driver, began = Driver(launchers, homeserver, rooms, options.seed), time.monotonic()
        finished = False
        with suppress(TimeoutError):
            async with asyncio.timeout(options.seconds):
                await driver.drive(options.commands, options.kills, options.restarts)
                finished = True
        shown = {room.id: [answer.text for answer in room.answers()] for room in rooms}
        found = count(driver.sent, shown, [run[0] for run in host.ran()])

    print(f"seed {options.seed}, {time.monotonic() - began:.0f} s, {len(rooms)} rooms")
    for name, number in {"sent": sum(map(len, driver.sent.values())), **driver.faults}.items():
        print(f"{name:20}{number:6}")
    for name, words in found.items():
        print(f"{name:20}{len(words):6}", *(words[:10] if name in FAULTS else ()))
    if not finished:
        print(f"not finished within {options.seconds} s")
    return finished and not any(found[name] for name in FAULTS)


def main(soak, description, defaults):
    """Run a soak. Each of `defaults` is a flag that takes a count."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, default in (defaults | {"seed": 1}).items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--postgres", action="store_true", help="two launchers on PostgreSQL")
    options = parser.parse_args()
    for name in defaults.keys() & {"commands", "rollouts", "rooms", "seconds"}:
        if getattr(options, name) < 1:
            parser.error(f"--{name} must be at least 1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it ends what it started.
    folder = Path(tempfile.mkdtemp(prefix="mxfleet-soak-"))
    if not asyncio.run(soak(options, folder)):
        sys.exit(f"The logs and the state are kept in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(
        soak, __doc__, {"commands": 1000, "rooms": 10, "kills": 50, "restarts": 3, "seconds": 1800}
    )

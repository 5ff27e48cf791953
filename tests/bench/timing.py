"""A person who asks and times the answers, and the servers that a benchmark needs."""

import asyncio
import re
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from statistics import median

from kit.homeserver import unique
from kit.person import new_person

from mxfleet.demo.synapse import Synapse

WAIT_TIMEOUT = 120
REST = 0.02  # After an answer, so that what follows it does not delay the next question.


class Stage:
    def __init__(self, folder, homeserver, stack):
        self.folder, self.homeserver, self.stack = folder, homeserver, stack

    async def person(self):
        name = unique("person")
        made = new_person(self.homeserver, name, self.folder / name)
        return await self.stack.enter_async_context(made)

    def contender(self, kind):
        made = kind(self.folder / unique(kind.__name__), self.homeserver)
        self.stack.callback(made.kill)
        return made


@asynccontextmanager
async def open_stage(folder):
    async with AsyncExitStack() as stack:
        settings = {"caches": {"global_factor": 10}}  # Its default is too small for 1,000 rooms.
        homeserver = Synapse(folder / "synapse", server_name="test.local", settings=settings)
        yield Stage(folder, await stack.enter_async_context(homeserver), stack)


class Chat:
    """A direct, encrypted room. It takes the place of the person's list of that room's events."""

    def __init__(self, room):
        self.room = room
        self.asked = []
        self._answers = asyncio.Queue()
        room.person.seen[room.id] = self

    def append(self, event):
        if event.type == "m.room.message":
            self._answers.put_nowait((time.perf_counter(), event))

    async def ask(self, text="!ping", expected="pong", timeout=WAIT_TIMEOUT):
        """The seconds from before it is encrypted until its answer is decrypted."""
        began = time.perf_counter()
        self.asked.append(await self.room.send(text))
        async with asyncio.timeout(timeout):
            while True:  # A slow command first says that it is running.
                came, answer = await self._answers.get()
                if answer.encrypted and re.search(expected, answer.shown["body"]):
                    return came - began


async def open_chat(person, bot):
    room = await person.dm(bot)
    # maubot drops what comes in the same sync as its join.
    await asyncio.sleep(0.3 if bot.startswith("@maubot") else 0)
    chat = Chat(room)
    await chat.ask()
    return chat


@dataclass
class Series:
    """One kind of question to one process."""

    contender: object
    chat: Chat
    question: tuple = ()
    trips: list = field(default_factory=list)
    cpu_seconds: float = 0

    @property
    def cpu_ms(self):
        return 1000 * self.cpu_seconds / len(self.trips)

    @property
    def trip_ms(self):
        return 1000 * median(self.trips)

    async def round(self, size):
        before = self.contender.cpu
        for _ in range(size):
            self.trips.append(await self.chat.ask(*self.question))
            await asyncio.sleep(REST)
        self.cpu_seconds += self.contender.cpu - before


async def alternate(first, second, rounds, size=50):
    """Rounds in the order ABBA, which cancels a steady drift, after one to warm each up."""
    for series in (first, second):
        await series.round(size // 2)
        series.trips, series.cpu_seconds = [], 0
    for number in range(rounds):
        for series in (second, first) if number % 2 else (first, second):
            await series.round(size)

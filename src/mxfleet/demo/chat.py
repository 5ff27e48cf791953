"""The chat in the terminal: whom a line goes to, and as whom."""

import asyncio
import re
import sys
from pathlib import Path
from typing import NoReturn

from mxfleet.core.ports import Undeliverable
from mxfleet.demo import DemoError, activity, display, guide
from mxfleet.demo.model import ModelChoice
from mxfleet.demo.stage import AGENTS, COLLEAGUE, SHARED, YOU, Stage, open_stage, wait_for_agents
from mxfleet.demo.synapse import Synapse
from mxfleet.demo.terminal import Pipe, Prompt, Terminal
from mxfleet.demo.transcript import Transcript
from mxfleet.matrix.api import encode
from mxfleet.matrix.outgoing.split import BUDGET

COMMANDS = [f"/{name}" for name in (*AGENTS, SHARED, YOU, COLLEAGUE, "login", "help", "quit")]


async def chat(folder: Path, synapse: Synapse, model: ModelChoice | None) -> None:
    at_keyboard = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
    terminal = Prompt(COMMANDS) if at_keyboard else Pipe()
    async with open_stage(folder, synapse, model) as stage, asyncio.TaskGroup() as beside:
        transcript = Transcript(stage, terminal)
        background = [
            beside.create_task(stage.launcher.watch()),
            beside.create_task(_watch(stage.synapse)),
            beside.create_task(stage.people[YOU].listen(transcript.take)),
            beside.create_task(stage.people[COLLEAGUE].listen(lambda seen: None)),
            beside.create_task(transcript.keep_up()),
        ]
        await wait_for_agents(stage)
        await terminal.tell([("", display.harmless(guide.welcome(stage, model)) + "\n")])
        await _Chat(stage, terminal, transcript).run()
        for task in background:
            task.cancel()


async def _watch(synapse: Synapse) -> NoReturn:
    while synapse.process and synapse.process.poll() is None:
        await asyncio.sleep(0.5)
    raise DemoError("Synapse has stopped. Start the demo again.")


class _Chat:
    def __init__(self, stage: Stage, terminal: Terminal, transcript: Transcript) -> None:
        self._stage, self._terminal, self._transcript = stage, terminal, transcript
        self._speaker, self._room = YOU, stage.rooms["ops"]

    async def run(self) -> None:
        while (line := await self._terminal.read(self._prompt())) is not None:
            # One word only, so that a question may open with a path. A paste may go on after it.
            while command := re.match(r"/(\w*) *(\n\s*|$)", line):
                if command[1].lower() in ("quit", "exit"):
                    return
                await self._hint(self._obey(command[1].lower()))
                line = line[command.end() :]
            if line:
                await self._send(line)

    def _prompt(self) -> str:
        return f"{self._speaker} {'to' if self._room.direct else 'in the'} {self._room.name}> "

    def _obey(self, command: str) -> str:
        rooms = self._stage.rooms
        if command in rooms:
            self._room = rooms[command]
            self._speaker = YOU if self._room.direct else self._speaker
            return guide.ENTERING[command]
        if command in self._stage.people:
            self._speaker = command
            self._room = self._room if command == YOU else rooms[SHARED]
            return f"You are {self._stage.people[command].id}."
        if command == "login":
            return guide.login(self._stage)
        return guide.COMMANDS if command == "help" else f"/{command} is none of:\n{guide.COMMANDS}"

    async def _send(self, line: str) -> None:
        room, person = self._room, self._stage.people[self._speaker]
        agent = room.agent.user_id
        body = re.sub(rf"^@{room.agent.id}[:,]?(?=\s|$)", agent, line, flags=re.IGNORECASE)
        if len(encode(body)) > BUDGET:
            await self._hint(guide.TOO_LONG)
            return
        mentions = (agent,) if agent in body else ()
        content = {"msgtype": "m.text", "body": body, "m.mentions": {"user_ids": list(mentions)}}
        try:
            event = await person.send(room.id, content)
        except Undeliverable as error:  # They may have left the room, in Element.
            await self._hint(f"Not sent: {error}")
            return
        if activity.is_ignored(room, person.id, body, mentions):
            await self._hint(guide.IGNORED)
        elif isinstance(self._terminal, Pipe):
            await self._transcript.answered(room, event)

    async def _hint(self, words: str) -> None:
        await self._terminal.tell(display.hint(words))

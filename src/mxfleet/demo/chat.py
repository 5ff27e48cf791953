"""The demo's chat loop. It sends each typed line to the chosen room, as the chosen person."""

import asyncio
import re
import sys
from pathlib import Path
from typing import NoReturn

from mxfleet.core.ports import Undeliverable
from mxfleet.demo import DemoError, activity, display, guide
from mxfleet.demo.model import ModelChoice
from mxfleet.demo.setup import AGENTS, COLLEAGUE, SHARED, YOU, Demo, open_demo, wait_for_agents
from mxfleet.demo.synapse import Synapse
from mxfleet.demo.terminal import Pipe, Prompt, Terminal
from mxfleet.demo.transcript import Transcript
from mxfleet.matrix.api import encode
from mxfleet.matrix.outgoing.split import BUDGET

COMMANDS = [
    f"/{name}"
    for name in (*AGENTS, SHARED, YOU, COLLEAGUE, "rollout", "alert", "login", "help", "quit")
]


async def chat(folder: Path, synapse: Synapse, model: ModelChoice | None) -> None:
    """Start the fleet and chat with it until the user quits or a server stops."""
    at_keyboard = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
    terminal = Prompt(COMMANDS) if at_keyboard else Pipe()
    async with open_demo(folder, synapse, model) as demo, asyncio.TaskGroup() as tasks:
        transcript = Transcript(demo, terminal)
        background = [
            tasks.create_task(demo.launcher.watch()),
            tasks.create_task(_watch(demo.synapse)),
            tasks.create_task(demo.people[YOU].listen(transcript.on_event)),
            tasks.create_task(demo.people[COLLEAGUE].listen(lambda seen: None)),
            tasks.create_task(transcript.run()),
        ]
        if at_keyboard:  # A script checks after each line, so that its output has one order.
            background.append(tasks.create_task(_watch_app(demo, transcript)))
        await wait_for_agents(demo)
        await terminal.show_hint([("", display.escape(guide.welcome(demo, model)) + "\n")])
        await _Chat(demo, terminal, transcript).run()
        for task in background:
            task.cancel()


async def _watch(synapse: Synapse) -> NoReturn:
    while synapse.process and synapse.process.poll() is None:
        await asyncio.sleep(0.5)
    raise DemoError("Synapse has stopped. Start the demo again.")


async def _watch_app(demo: Demo, transcript: Transcript) -> NoReturn:
    while True:
        await _check_app(demo, transcript)
        await asyncio.sleep(0.5)


async def _check_app(demo: Demo, transcript: Transcript) -> None:
    if await demo.monitor.resolve_if_healthy():
        await transcript.wait_until_idle(demo.rooms[SHARED])
        await transcript.hint(guide.ALERT_RESOLVED)


class _Chat:
    def __init__(self, demo: Demo, terminal: Terminal, transcript: Transcript) -> None:
        self._demo, self._terminal, self._transcript = demo, terminal, transcript
        self._speaker, self._room = YOU, demo.rooms["ops"]

    async def run(self) -> None:
        """Handle typed lines until `/quit` or the end of the input."""
        while (line := await self._terminal.read(self._prompt())) is not None:
            # A command is one word alone on its line, so that a question may start with a path.
            # In pasted text, more lines may follow it.
            while command := re.match(r"/(\w*) *(\n\s*|$)", line):
                if command[1].lower() in ("quit", "exit"):
                    return
                await self._transcript.hint(await self._run_command(command[1].lower()))
                line = line[command.end() :]
            if line:
                await self._send(line)

    def _prompt(self) -> str:
        return f"{self._speaker} {'to' if self._room.direct else 'in the'} {self._room.name}> "

    async def _run_command(self, command: str) -> str:
        rooms = self._demo.rooms
        if command in rooms:
            self._room = rooms[command]
            self._speaker = YOU if self._room.direct else self._speaker
            return guide.ROOM_HINTS[command]
        if command in self._demo.people:
            self._speaker = command
            self._room = self._room if command == YOU else rooms[SHARED]
            return f"You are {self._demo.people[command].id}."
        if command == "rollout":
            self._speaker, self._room = YOU, rooms["ops"]
            return guide.ROLLOUT
        if command == "alert":
            self._speaker, self._room = YOU, rooms[SHARED]
            if not await self._demo.monitor.fire():
                return guide.ALERT_FIRING
            await self._transcript.wait_until_idle(self._room)
            return guide.ALERT
        if command == "login":
            return guide.login(self._demo)
        unknown = "" if command == "help" else f"/{command} is not a command. Use one of these:\n"
        return unknown + guide.COMMANDS

    async def _send(self, line: str) -> None:
        room, person = self._room, self._demo.people[self._speaker]
        agent = room.agent.user_id
        body = re.sub(rf"^@{room.agent.id}[:,]?(?=\s|$)", agent, line, flags=re.IGNORECASE)
        if len(encode(body)) > BUDGET:
            await self._transcript.hint(guide.TOO_LONG)
            return
        mentions = (agent,) if agent in body else ()
        content = {"msgtype": "m.text", "body": body, "m.mentions": {"user_ids": list(mentions)}}
        try:
            event = await person.send(room.id, content)
        except Undeliverable as error:  # The user may have left the room in Element.
            await self._transcript.hint(f"Not sent: {error}")
            return
        if activity.is_ignored(room, person.id, body, mentions):
            await self._transcript.hint(guide.IGNORED)
        elif isinstance(self._terminal, Pipe):
            await self._transcript.wait_for_answer(room, event)
            await _check_app(self._demo, self._transcript)

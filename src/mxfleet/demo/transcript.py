"""Prints the agents' messages. A message is held back while its agent may still edit it."""

import asyncio
import json
from contextlib import suppress
from typing import NoReturn

from mxfleet.core.text import markdown
from mxfleet.core.wording.chat import NO_MODEL
from mxfleet.demo import activity, display, guide
from mxfleet.demo.setup import YOU, Demo, Room
from mxfleet.demo.terminal import Prompt, Terminal
from mxfleet.matrix.api import path
from mxfleet.matrix.fields import Json, mappings, text
from mxfleet.matrix.user import Seen

POLL_INTERVAL = 0.05
DELIVERY_TIMEOUT = 30.0  # Seconds for a sent message to reach the other side.


class Transcript:
    """Collects the agents' events from every room, and prints each message once it is final."""

    def __init__(self, demo: Demo, terminal: Terminal) -> None:
        self._demo, self._terminal = demo, terminal
        self._rooms = {room.id: room for room in demo.rooms.values()}
        # Messages that are not printed yet, by room ID and then by their event ID before any edit.
        self._pending: dict[str, dict[str, Json]] = {room: {} for room in self._rooms}
        self._on_screen: dict[str, display.Styled] = {}
        self._seen: set[str] = set()
        self._explained: set[str] = set()
        self._updated = asyncio.Event()
        self._printing = asyncio.Lock()

    def on_event(self, seen: Seen) -> None:
        """Record an event that the user's client received."""
        self._seen.add(seen.id)
        room = self._rooms.get(seen.room)
        if not room or seen.sender != room.agent.user_id:
            return
        pending = self._pending[room.id]
        match seen.type:
            case "m.room.message":
                # On a screen, an edit moves its message down. Otherwise a `!status` that was
                # answered during a run would be printed after the run's result.
                if isinstance(self._terminal, Prompt):
                    pending.pop(seen.replaces or seen.id, None)
                pending[seen.replaces or seen.id] = seen.shown
            case "m.reaction":
                pending[seen.id] = {"body": text(seen.content, "m.relates_to", "key")}
            case "m.room.encrypted":
                pending[seen.id] = {"body": "(a message that could not be decrypted)"}
        self._changed()

    async def run(self) -> NoReturn:
        """Print messages as they become final, until cancelled."""
        while True:
            await self._updated.wait()
            self._updated.clear()
            for room in self._rooms.values():
                if self._pending[room.id] and not await self._print_if_final(room):
                    self._updated.set()
            await asyncio.sleep(POLL_INTERVAL)

    async def wait_for_answer(self, room: Room, event: str) -> None:
        """Wait until the agent's whole answer to this event has been printed."""
        try:
            async with asyncio.timeout(DELIVERY_TIMEOUT):
                while not await activity.has_arrived(self._demo.database, room, event):
                    await asyncio.sleep(POLL_INTERVAL)
        except TimeoutError:
            await self.hint(guide.NOT_RECEIVED.format(log=self._demo.launcher.log))
        await self.wait_until_idle(room)

    async def wait_until_idle(self, room: Room) -> None:
        """Wait until the agent has finished its work in the room, and all of it is printed."""
        while not await self._print_if_final(room):
            await asyncio.sleep(POLL_INTERVAL)

    async def hint(self, words: str) -> None:
        """Print a hint from the demo itself."""
        await self._terminal.show_hint(display.hint(words))

    async def _print_if_final(self, room: Room) -> bool:
        database = self._demo.database
        async with self._printing:
            if await activity.is_busy(database, room):
                return False
            await self._catch_up(room)
            if await activity.is_busy(database, room):  # A new turn has started since.
                return False
            final, self._pending[room.id] = self._pending[room.id], {}
            self._changed()
            for event, content in final.items():
                message = display.message(_heading(room), content)
                await self._terminal.show(self._news(event, message))
                if isinstance(self._terminal, Prompt):  # A pipe gets every version whole.
                    self._on_screen[event] = message
                if markdown.plain(NO_MODEL("en")) in text(content, "body"):
                    await self._terminal.show(display.hint(guide.NO_MODEL))
            for content in final.values():
                if advice := guide.how_to_resume(text(content, "body")):
                    await self.hint(advice)
            for user, request in await activity.open_requests(database, room):
                if request.code not in self._explained:
                    self._explained.add(request.code)
                    name = user[1:].partition(":")[0]
                    await self.hint(guide.how_to_approve(room, name, request))
        return True

    def _news(self, event: str, message: display.Styled) -> display.Styled:
        """Return a message, or only what changed if it was printed on a screen before its edit."""
        earlier = self._on_screen.get(event)
        return display.without_repeats(message, earlier) if earlier else message

    async def _catch_up(self, room: Room) -> None:
        """Wait for the last message that the homeserver has from the agent."""
        kinds = ["m.room.encrypted", "m.reaction"]
        only = json.dumps({"senders": [room.agent.user_id], "types": kinds})
        api, where = self._demo.people[YOU].connection.api, path("rooms", room.id, "messages")
        page = await api.call("GET", where, dir="b", limit="1", filter=only)
        last = {text(event, "event_id") for event in mappings(page, "chunk")}
        with suppress(TimeoutError):
            async with asyncio.timeout(DELIVERY_TIMEOUT):
                while not last <= self._seen:
                    await asyncio.sleep(POLL_INTERVAL)

    def _changed(self) -> None:
        self._terminal.unfinished = [
            piece
            for room in self._rooms.values()
            for event, content in self._pending[room.id].items()
            for piece in self._news(event, display.message(f"{_heading(room)} …", content))
        ]
        self._updated.set()


def _heading(room: Room) -> str:
    return room.agent.id if room.direct else f"{room.agent.id}, in the room"

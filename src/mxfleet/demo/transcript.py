"""Shows what the agents say. A message is held while its agent may still be editing it."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

from mxfleet.core.text import markdown
from mxfleet.core.wording.chat import NO_MODEL
from mxfleet.demo import activity, display, guide
from mxfleet.demo.stage import YOU, Room, Stage
from mxfleet.demo.terminal import Terminal
from mxfleet.matrix.api import path
from mxfleet.matrix.fields import Json, mapping, mappings, text
from mxfleet.matrix.user import Seen

POLL = 0.05
PATIENCE = 30.0  # For a message that was sent to reach the other side.


@dataclass
class _Held:
    room: Room
    messages: dict[str, Json] = field(default_factory=dict)  # By the first version's ID.


class Transcript:
    def __init__(self, stage: Stage, terminal: Terminal) -> None:
        self._stage, self._terminal = stage, terminal
        self._held = {room.id: _Held(room) for room in stage.rooms.values()}
        self._seen: set[str] = set()
        self._explained: set[str] = set()
        self._news = asyncio.Event()
        self._printing = asyncio.Lock()

    def take(self, seen: Seen) -> None:
        self._seen.add(seen.id)
        held = self._held.get(seen.room)
        if not held or seen.sender != held.room.agent.user_id:
            return
        match seen.type:
            case "m.room.message":
                held.messages[seen.replaces or seen.id] = seen.shown
            case "m.reaction":
                held.messages[seen.id] = {
                    "body": text(mapping(seen.content, "m.relates_to"), "key")
                }
            case "m.room.encrypted":
                held.messages[seen.id] = {"body": "(a message that could not be decrypted)"}
        self._changed()

    async def keep_up(self) -> NoReturn:
        while True:
            await self._news.wait()
            self._news.clear()
            for held in self._held.values():
                if held.messages and not await self._print_if_final(held):
                    self._news.set()
            await asyncio.sleep(POLL)

    async def answered(self, room: Room, event: str) -> None:
        """Return once all that the agent has to say to this event has been printed."""
        try:
            async with asyncio.timeout(PATIENCE):
                while not await activity.has_arrived(self._stage.database, room, event):
                    await asyncio.sleep(POLL)
        except TimeoutError:
            why = guide.NOT_RECEIVED.format(log=self._stage.launcher.log)
            await self._terminal.tell(display.hint(why))
        while not await self._print_if_final(self._held[room.id]):
            await asyncio.sleep(POLL)

    async def _print_if_final(self, held: _Held) -> bool:
        database, room = self._stage.database, held.room
        async with self._printing:
            if await activity.is_busy(database, room):
                return False
            await self._catch_up(room)
            if await activity.is_busy(database, room):  # A new turn began meanwhile.
                return False
            final, held.messages = held.messages, {}
            self._changed()
            for content in final.values():
                await self._terminal.show(display.message(_heading(room), content))
                if markdown.plain(NO_MODEL("en")) in text(content, "body"):
                    await self._terminal.show(display.hint(guide.NO_MODEL))
            for user, request in await activity.open_requests(database, room):
                if request.code not in self._explained:
                    self._explained.add(request.code)
                    name = user[1:].partition(":")[0]
                    await self._terminal.tell(
                        display.hint(guide.how_to_approve(room, name, request))
                    )
        return True

    async def _catch_up(self, room: Room) -> None:
        """Wait for the last message that the homeserver has from the agent."""
        kinds = ["m.room.encrypted", "m.reaction"]
        only = json.dumps({"senders": [room.agent.user_id], "types": kinds})
        api, where = self._stage.people[YOU].connection.api, path("rooms", room.id, "messages")
        page = await api.call("GET", where, dir="b", limit="1", filter=only)
        last = {text(event, "event_id") for event in mappings(page, "chunk")}
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                while not last <= self._seen:
                    await asyncio.sleep(POLL)

    def _changed(self) -> None:
        self._terminal.unfinished = [
            piece
            for held in self._held.values()
            for content in held.messages.values()
            for piece in display.message(f"{_heading(held.room)} …", content)
        ]
        self._news.set()


def _heading(room: Room) -> str:
    return room.agent.id if room.direct else f"{room.agent.id}, in the room"

"""The agent's sync loop: from batches to triggers, each committed with the batch's cursor."""

import asyncio
import time
from collections.abc import Callable, Collection
from typing import NoReturn

import structlog

from mxfleet.core.agent import Agent
from mxfleet.core.messages import Trigger
from mxfleet.matrix.aliases import Aliases
from mxfleet.matrix.connection import Connection, Reading
from mxfleet.matrix.fields import text
from mxfleet.matrix.invites import Invite, Invites
from mxfleet.matrix.membership import Membership
from mxfleet.matrix.session import note
from mxfleet.matrix.sync import Arrival, Batch, Sync
from mxfleet.matrix.triggers import Ignored, Scene, interpret
from mxfleet.matrix.waiting import Waiting
from mxfleet.store.notes import Accept

log = structlog.get_logger()

SPOKEN = ("m.room.message", "m.room.encrypted", "m.reaction")
LONGEST_ID = 255  # Bytes, by the spec. A longer one might not fit in the name of a note.
ALIAS_DOUBT = 15.0  # An answer older than this is checked before a room is taken for unlisted.


class Listener:
    def __init__(
        self,
        connection: Connection,
        agent: Callable[[], Agent],
        fleet_users: Callable[[], Collection[str]],
    ) -> None:
        self._connection = connection
        self._agent = agent
        self._fleet_users = fleet_users
        self._waiting = Waiting(connection)
        self.sync = Sync(connection)
        self.aliases = Aliases(connection, agent)
        self.invites = Invites(connection, self.aliases, self._objection)
        self.synced = asyncio.Event()
        self.last_sync = 0.0

    async def load(self) -> None:
        for part in (self.sync, self._waiting, self.invites, self.aliases):
            await part.load()

    async def run(self, accept: Accept) -> NoReturn:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.invites.run(tasks))
                if self._connection.encryption:
                    tasks.create_task(self._connection.encryption.channels.mend())
                while True:
                    await self._take(await self.sync.next(self._waiting.next_look()), accept)
        except BaseExceptionGroup as group:
            failure = group.exceptions[0]
        raise failure

    async def _take(self, batch: Batch, accept: Accept) -> None:
        changes = batch.changes
        news = self._note_invites(batch)
        wanted = [arrival for arrival in batch.arrivals if await self._is_wanted(arrival)]
        ready, waiting = await self._waiting.advance(wanted, more_keys=batch.more_keys)
        membership = Membership(batch.arrivals)
        triggers = []
        for arrival, reading in ready:
            meaning = await self._interpret(arrival, reading, membership)
            if isinstance(meaning, Ignored):
                _log_ignored(arrival, meaning.why)
            else:
                triggers.append(meaning)
        if triggers or changes or waiting:
            await accept(triggers, changes | waiting | news)
        renamed = any(a.event.get("type") == "m.room.canonical_alias" for a in batch.arrivals)
        if news or renamed or not self.synced.is_set():
            self.invites.review.set()
        self.last_sync = time.time()
        self.synced.set()

    def _note_invites(self, batch: Batch) -> dict[str, str | None]:
        changes: dict[str, str | None] = {}
        for room in batch.settled:
            changes |= self.invites.drop(room)
        for room, inviter in batch.invites.items():
            changes |= self.invites.add(room, Invite(inviter))
        for arrival in batch.arrivals:
            event = arrival.event
            if (event.get("type"), event.get("state_key")) == ("m.room.tombstone", ""):
                room = text(event, "content", "replacement_room")
                is_id = room.startswith("!") and len(room.encode()) <= LONGEST_ID
                if is_id:
                    changes[note(self._connection.user, f"upgraded/{arrival.room}")] = room
                if is_id and room not in self.sync.joined:
                    changes |= self.invites.add(room, Invite(text(event, "sender"), arrival.room))
        return changes

    def _objection_to(self, user: str) -> str:
        access = self._agent().access
        if user == self._connection.user or user in self._fleet_users():
            return "the sender is an agent of this fleet"
        if access.admits(user):
            return ""
        if user in access.blocked:
            return "the sender is in access.blocked"
        if user in access.bots:
            return "the sender is in access.bots"
        return "the sender is not in access.users"

    def _objection(self, user: str, room: str) -> str:
        listed = self._agent().access.admits_room(self.aliases.names(room))
        return self._objection_to(user) or ("" if listed else "the room is not in access.rooms")

    async def _is_wanted(self, arrival: Arrival) -> bool:
        kind, user = text(arrival.event, "type"), text(arrival.event, "sender")
        if kind not in SPOKEN or "state_key" in arrival.event:
            return False
        why = self._objection(user, arrival.room)
        if why and not self._objection_to(user):
            await self.aliases.refresh(older_than=ALIAS_DOUBT)
            why = self._objection(user, arrival.room)
        if why:
            _log_ignored(arrival, why)
        elif kind == "m.room.encrypted" and not self._connection.encryption:
            mend = "turn matrix.encryption.enabled on"
            log.warning("cannot read an encrypted room", room=arrival.room, mend=mend)
            return False
        return not why

    async def _interpret(
        self, arrival: Arrival, reading: Reading, membership: Membership
    ) -> Trigger | Ignored:
        room = await self._connection.rooms.get(arrival.room)
        if room is None:
            return Ignored("the agent is no longer in the room")
        # Asked again, because the config may have changed while this waited for its key.
        if why := self._objection(text(arrival.event, "sender"), arrival.room):
            return Ignored(why)
        agent, me, fleet = self._agent(), self._connection.user, self._fleet_users()
        members = membership.at(arrival, room)
        # An agent that is only invited counts, since it will answer what was said meanwhile.
        bots = tuple(sorted(u for u in members - {me} if u in fleet or u in agent.access.bots))
        alone = members == {me, text(arrival.event, "sender")}
        direct = alone and self.aliases.names(room.id).isdisjoint(agent.access.mention_only)
        return interpret(arrival, reading, Scene(room, me, bots, direct, agent.language))


def _log_ignored(arrival: Arrival, why: str) -> None:
    sender, event_id = text(arrival.event, "sender"), text(arrival.event, "event_id")
    log.debug("ignored a message", room=arrival.room, sender=sender, id=event_id, why=why)

"""The agent's sync loop: from batches to triggers, each committed with the batch's cursor.

The loop makes no request about one room or one sender. Those belong in `_prepare`, which runs in
the room's own task.
"""

import asyncio
import math
import time
from collections.abc import Callable, Collection
from typing import NoReturn

import structlog

from mxfleet.core.values.agent import Agent
from mxfleet.core.values.messages import Trigger
from mxfleet.matrix.account.session import note
from mxfleet.matrix.aliases import Aliases
from mxfleet.matrix.connection import Connection, Reading
from mxfleet.matrix.crypto.megolm import Opened
from mxfleet.matrix.fields import text
from mxfleet.matrix.incoming.backlog import Backlog, Prepared
from mxfleet.matrix.incoming.declining import Decliner, asks_to_verify
from mxfleet.matrix.incoming.history import Arrival
from mxfleet.matrix.incoming.invites import Invite, Invites
from mxfleet.matrix.incoming.membership import Membership
from mxfleet.matrix.incoming.pending_decryption import Waiting
from mxfleet.matrix.incoming.redactions import is_redaction, is_rightful, target_of
from mxfleet.matrix.incoming.sync import Batch, Segment, Sync
from mxfleet.matrix.incoming.triggers import UNSUPPORTED, Ignored, Scene, interpret
from mxfleet.matrix.outgoing.outbox import Outbox
from mxfleet.matrix.rooms import Room
from mxfleet.store.kv import Accept

log = structlog.get_logger()

SPOKEN = ("m.room.message", "m.room.encrypted", "m.reaction", *UNSUPPORTED)
LONGEST_ID = 255  # Bytes, by the spec. A longer one might not fit in the name of a note.
ALIAS_DOUBT = 15.0  # An answer older than this is checked before a room is taken for unlisted.
# How long a batch waits for a room before it goes on without it. The first waits longer, since a
# `!cancel` that came while we were down should be stored before any turn goes on.
ROOM_WAIT = 1.0
FIRST_ROOM_WAIT = 3.0
BACKLOG_POLL = 1.0  # How often the loop looks whether a room that it passed over is ready.


class Listener:
    def __init__(
        self,
        connection: Connection,
        outbox: Outbox,
        agent: Callable[[], Agent],
        fleet_users: Callable[[], Collection[str]],
    ) -> None:
        self._connection = connection
        self._agent = agent
        self._fleet_users = fleet_users
        self._decliner = Decliner(connection.api, outbox)
        self._waiting = Waiting(connection)
        self._backlog = Backlog(connection, self._prepare)
        self.sync = Sync(connection)
        self.aliases = Aliases(connection, agent)
        self.invites = Invites(connection, self.aliases, self._objection)
        self.synced = asyncio.Event()
        self.last_sync = 0.0

    async def load(self) -> None:
        for part in (self.sync, self._backlog, self._waiting, self.invites, self.aliases):
            await part.load()

    async def run(self, accept: Accept) -> NoReturn:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.invites.run(tasks))
                if self._connection.encryption:
                    tasks.create_task(self._connection.encryption.channels.mend())
                    tasks.create_task(self._connection.encryption.megolm.deliver_late_keys())
                while True:
                    wait = BACKLOG_POLL if self._backlog else math.inf
                    batch = await self.sync.poll(min(wait, self._waiting.next_look()))
                    for event in batch.to_device:
                        self._decliner.to_device(event, tasks)
                    await self._take(batch, await self._prepared(batch, tasks), accept, tasks)
        except BaseExceptionGroup as group:
            failure = group.exceptions[0]
        raise failure

    async def _prepared(self, batch: Batch, tasks: asyncio.TaskGroup) -> list[Prepared]:
        """Pass the batch through the backlog, whose notes are added to the batch's changes."""
        batch.changes |= self._backlog.drop(batch.settled)
        # An event that waits for its key needs its room's state too.
        for segment in (*batch.segments, *map(Segment, self._waiting.rooms)):
            self._backlog.add(segment)
        wait = ROOM_WAIT if self.synced.is_set() else FIRST_ROOM_WAIT
        prepared, changes = await self._backlog.advance(tasks, wait)
        batch.changes |= changes
        return prepared

    async def _prepare(self, segment: Segment) -> Prepared:
        """Fetch all that a segment's events need, however long that takes."""
        room, arrivals = segment.room, await segment.complete(self._connection)
        senders = {text(a.event, "sender") for a in arrivals if _is_spoken(a)}
        admitted = [user for user in senders if not self._objection_to(user)]
        if admitted and self._objection(admitted[0], room):
            await self.aliases.refresh(older_than=ALIAS_DOUBT)
        redacts = any(is_redaction(arrival.event) for arrival in arrivals)
        needed = admitted or redacts or room in self._waiting.rooms
        state = await self._connection.rooms.get(room) if needed else None
        kept = [
            arrival
            for arrival in arrivals
            if not is_redaction(arrival.event)
            or (state and await is_rightful(self._connection.api, arrival.event, state))
        ]
        return Prepared(room, kept, state, left=bool(needed) and state is None)

    async def _take(
        self, batch: Batch, prepared: list[Prepared], accept: Accept, tasks: asyncio.TaskGroup
    ) -> None:
        changes = batch.changes
        arrivals = [arrival for each in prepared for arrival in each.arrivals]
        states = {each.room: each.state for each in prepared if each.state}
        news = self._note_invites(batch, arrivals)
        wanted = [arrival for arrival in arrivals if self._is_wanted(arrival)]
        redactions = (arrival for arrival in wanted if is_redaction(arrival.event))
        ready, waiting = await self._waiting.advance(
            wanted,
            more_keys=batch.more_keys,
            paused=self._waiting.rooms - states.keys() - {e.room for e in prepared if e.left},
            deleted={(a.room, target_of(a.event, states[a.room])) for a in redactions},
        )
        membership = Membership(arrivals + self._backlog.held)
        triggers = []
        for arrival, reading in ready:
            meaning = self._interpret(arrival, reading, states.get(arrival.room), membership)
            if isinstance(meaning, Ignored):
                _log_ignored(arrival, meaning.why)
                continue
            triggers.append(meaning)
            if isinstance(reading, Opened) and asks_to_verify(reading.event, self._connection.user):
                self._decliner.in_room(arrival.room, arrival.id, tasks)
        if triggers or changes or waiting:
            await accept(triggers, changes | waiting | news)
        renamed = any(a.event.get("type") == "m.room.canonical_alias" for a in arrivals)
        if news or renamed or not self.synced.is_set():
            self.invites.review.set()
        self.last_sync = time.time()
        self.synced.set()

    def _note_invites(self, batch: Batch, arrivals: list[Arrival]) -> dict[str, str | None]:
        changes: dict[str, str | None] = {}
        for room in batch.settled:
            changes |= self.invites.drop(room)
        for room, inviter in batch.invites.items():
            changes |= self.invites.add(room, Invite(inviter))
        for arrival in arrivals:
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

    def _is_wanted(self, arrival: Arrival) -> bool:
        kind, user = text(arrival.event, "type"), text(arrival.event, "sender")
        if is_redaction(arrival.event):
            return user != self._connection.user  # A moderator need not be in access.users.
        if not _is_spoken(arrival):
            return False
        why = self._objection(user, arrival.room)
        if why:
            _log_ignored(arrival, why)
        elif kind == "m.room.encrypted" and not self._connection.encryption:
            mend = "turn matrix.encryption.enabled on"
            log.warning("cannot read an encrypted room", room=arrival.room, mend=mend)
            return False
        return not why

    def _interpret(
        self, arrival: Arrival, reading: Reading, room: Room | None, membership: Membership
    ) -> Trigger | Ignored:
        if room is None:
            return Ignored("the agent is no longer in the room")
        # Asked again, because the config may have changed while this waited for its key.
        why = self._objection(text(arrival.event, "sender"), arrival.room)
        if why and not is_redaction(arrival.event):
            return Ignored(why)
        agent, me, fleet = self._agent(), self._connection.user, self._fleet_users()
        members = membership.at(arrival, room)
        # An agent that is only invited counts, since it will answer what was said meanwhile.
        bots = tuple(sorted(u for u in members - {me} if u in fleet or u in agent.access.bots))
        alone = members == {me, text(arrival.event, "sender")}
        direct = alone and self.aliases.names(room.id).isdisjoint(agent.access.mention_only)
        return interpret(arrival, reading, Scene(room, me, bots, direct, agent.language))


def _is_spoken(arrival: Arrival) -> bool:
    return text(arrival.event, "type") in SPOKEN and "state_key" not in arrival.event


def _log_ignored(arrival: Arrival, why: str) -> None:
    sender, event_id = text(arrival.event, "sender"), text(arrival.event, "event_id")
    log.debug("ignored a message", room=arrival.room, sender=sender, id=event_id, why=why)

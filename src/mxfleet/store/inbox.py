"""The turns that an agent has taken in. A trigger gets in once, however often it is offered."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import structlog

from mxfleet.core.journal import Turn
from mxfleet.core.prompts import is_remembered
from mxfleet.store import codec, notes
from mxfleet.store.database import Connection, Database

# Whose turns they are: the launcher's, one other agent's question, or a terminal's.
Channel = Literal["matrix", "relay", "terminal"]

log = structlog.get_logger()


class Inbox:
    def __init__(self, database: Database, agent: str, channel: Channel) -> None:
        self._database = database
        self._agent = agent
        self._channel = channel

    async def add(
        self,
        turns: Sequence[Turn],
        changes: notes.Changes,
        now: float,
        expected: notes.Changes | None = None,
    ) -> list[Turn]:
        """Store turns and notes together. The result is the turns that are new, with their IDs.

        `expected` are notes as the caller read them. If one has changed, it raises `Outdated`.
        """

        def work(db: Connection) -> list[Turn]:
            notes.expect(db, self._agent, expected or {})
            notes.apply(db, self._agent, changes)
            stored = ((turn, self._insert(db, turn, now)) for turn in turns)
            return [replace(turn, id=turn_id) for turn, turn_id in stored if turn_id]

        return await self._database.write(work)

    async def unfinished(self, known: frozenset[int] = frozenset()) -> list[tuple[Turn, int]]:
        """Oldest first, each with the number of times that it was taken up again in vain."""
        query = (
            "SELECT id, opening, attempts FROM turns"
            " WHERE agent = ? AND open = 1 AND channel = ? ORDER BY id"
        )

        def work(db: Connection) -> list[tuple[Turn, int]]:
            turns = []
            for at, opening, tries in db.execute(query, (self._agent, self._channel)).fetchall():
                try:
                    turns += [] if at in known else [(load(db, at, opening), tries)]
                except (ValueError, KeyError, TypeError) as error:  # It must not stop the rest.
                    kind = type(error).__name__  # Its text would quote the message.
                    log.error("left out a damaged turn", agent=self._agent, turn=at, cause=kind)
            return turns

        return await self._database.read(work)

    async def set_attempts(self, turns: Sequence[Turn], attempts: int) -> None:
        query, rows = (
            "UPDATE turns SET attempts = ? WHERE id = ?",
            [(attempts, t.id) for t in turns],
        )
        await self._database.write(lambda db: db.executemany(query, rows))

    async def find(self, trigger_id: str) -> Turn | None:
        query = "SELECT id, opening FROM turns WHERE agent = ? AND trigger_id = ?"

        def work(db: Connection) -> Turn | None:
            row = db.execute(query, (self._agent, trigger_id)).fetchone()
            return load(db, *row) if row and row[1] else None

        return await self._database.read(work)

    def _insert(self, db: Connection, turn: Turn, now: float) -> int | None:
        where = turn.conversation
        row = db.execute(
            "INSERT INTO turns"
            " (agent, trigger_id, channel, room, thread, received_at, opening, remembered)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING id",
            (
                *(self._agent, turn.trigger.id, self._channel, where.room, thread_key(turn)),
                *(now, codec.encode_opening(turn), int(is_remembered(turn))),
            ),
        ).fetchone()
        return int(row[0]) if row else None


def thread_key(turn: Turn) -> str:
    """No event's ID is longer. A forged one may be, and PostgreSQL could not index it."""
    return turn.conversation.thread[:255]


def load(db: Connection, turn_id: int, opening: str) -> Turn:
    query = "SELECT kind, body FROM entries WHERE turn = ? ORDER BY position"
    return codec.decode_turn(turn_id, opening, db.execute(query, (turn_id,)).fetchall())

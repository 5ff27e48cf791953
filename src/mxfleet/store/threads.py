"""Reads what happened in a thread. A turn's row keeps its thread after retention erases it."""

from dataclasses import dataclass

from mxfleet.core.values.journal import Answered, Ended
from mxfleet.store import codec
from mxfleet.store.database import Connection, Database

MOST_ENTRIES = 2000
_IN_THREAD = "agent = ? AND room = ? AND thread = ? AND thread <> ''"


@dataclass(frozen=True)
class Thread:
    """The turns of one thread."""

    triggers: frozenset[str]
    entries: list[tuple[str, Answered | Ended]]  # The latest, each with who asked.


async def announced_by(database: Database, agent: str, room: str, trigger: str) -> str:
    """Return the thread that a trigger began in this room, or ""."""
    query = "SELECT thread FROM turns WHERE agent = ? AND trigger_id = ? AND room = ?"
    return next((str(row[0]) for row in await database.query(query, agent, trigger, room)), "")


async def read(database: Database, agent: str, room: str, thread: str) -> Thread:
    """Return a thread's triggers, and the answers and outcomes that its journal still has."""

    def work(db: Connection) -> Thread:
        where = (agent, room, thread)
        triggers = db.execute(f"SELECT trigger_id FROM turns WHERE {_IN_THREAD}", where)
        rows = db.execute(
            "SELECT id, opening, kind, body FROM turns JOIN entries ON turn = id"
            f" WHERE {_IN_THREAD} AND kind IN ('Answered', 'Ended') ORDER BY id DESC LIMIT ?",
            (*where, MOST_ENTRIES),
        )
        entries = [
            (codec.decode_turn(turn_id, opening, []).user, codec.decode(kind, body))
            for turn_id, opening, kind, body in rows
        ]
        return Thread(frozenset(trigger for (trigger,) in triggers), entries)

    return await database.read(work)

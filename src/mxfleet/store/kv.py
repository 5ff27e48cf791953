"""A key-value store for the small values, called notes, that an agent keeps across restarts.

Some notes are tokens and keys, so every value is stored as a secret.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from mxfleet.core.values.messages import Trigger
from mxfleet.store.database import Connection, Database
from mxfleet.store.sql import for_each, for_rows

Changes = Mapping[str, str | None]  # None removes a note.

# Stores triggers and note changes in one transaction. It skips triggers that are already stored.
Accept = Callable[[Sequence[Trigger], Changes], Awaitable[None]]


class Outdated(Exception):
    """Another process has changed a note since it was read. Nothing was stored."""


def get_many(db: Connection, agent: str, names: Sequence[str]) -> dict[str, str]:
    """Return the values of the named notes that exist."""
    query = "SELECT name, value FROM notes WHERE agent = ? AND name IN ({})"
    rows = for_each(db, query, (agent,), names)
    return {name: db.unseal(value, _label(agent, name)) for name, value in rows}


def expect(db: Connection, agent: str, expected: Changes) -> None:
    """Raise `Outdated` unless the notes have the expected values."""
    found = get_many(db, agent, list(expected))
    for name, value in expected.items():
        if found.get(name) != value:
            raise Outdated(name)


def apply(db: Connection, agent: str, changes: Changes) -> None:
    """Write and delete notes in the caller's transaction."""
    removed = [name for name, value in changes.items() if value is None]
    for_each(db, "DELETE FROM notes WHERE agent = ? AND name IN ({})", (agent,), removed)
    kept = {name: value for name, value in changes.items() if value is not None}
    rows = [(agent, name, db.seal(value, _label(agent, name))) for name, value in kept.items()]
    on_conflict = "ON CONFLICT (agent, name) DO UPDATE SET value = excluded.value"
    for_rows(db, "INSERT INTO notes VALUES {} " + on_conflict, rows)


class KVStore:
    """One agent's notes. Each method is one transaction."""

    def __init__(self, database: Database, agent: str) -> None:
        self.database = database
        self.agent = agent

    async def get(self, name: str) -> str | None:
        """Return a note's value, or None."""
        return await self.database.read(lambda db: get_many(db, self.agent, [name]).get(name))

    async def under(self, prefix: str) -> dict[str, str]:
        """Return the notes whose names start with `prefix`."""
        query = (
            "SELECT name, value FROM notes WHERE agent = ? AND name >= ? AND name < ? ORDER BY name"
        )
        end = prefix + chr(0x10FFFF)  # A range, so that an agent's other notes are not read.

        def work(db: Connection) -> dict[str, str]:
            rows = db.execute(query, (self.agent, prefix, end))
            return {name: db.unseal(value, _label(self.agent, name)) for name, value in rows}

        return await self.database.read(work)

    async def by_suffix(self, prefix: str) -> dict[str, str]:
        """Like `under`, but with the prefix removed from each name."""
        found = await self.under(prefix)
        return {name.removeprefix(prefix): value for name, value in found.items()}

    async def change(self, changes: Changes) -> None:
        """Write and delete notes."""
        await self.database.write(lambda db: apply(db, self.agent, changes))


def _label(agent: str, name: str) -> str:
    return f"{agent}/{name}"

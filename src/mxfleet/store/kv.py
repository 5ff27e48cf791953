"""Small named values that an agent's sources of triggers keep across restarts.

Tokens and keys are among them, so every value is stored as a secret.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from mxfleet.core.values.messages import Trigger
from mxfleet.store.database import Connection, Database
from mxfleet.store.sql import for_each, for_rows

Changes = Mapping[str, str | None]  # None removes a note.

# Stores triggers and changes to notes in one transaction. A trigger that is known is left out.
Accept = Callable[[Sequence[Trigger], Changes], Awaitable[None]]


class Outdated(Exception):
    """Another process has changed a note since it was read. Nothing was stored."""


def get_many(db: Connection, agent: str, names: Sequence[str]) -> dict[str, str]:
    """Those of the named notes that exist."""
    query = "SELECT name, value FROM notes WHERE agent = ? AND name IN ({})"
    rows = for_each(db, query, (agent,), names)
    return {name: db.unseal(value, _label(agent, name)) for name, value in rows}


def expect(db: Connection, agent: str, expected: Changes) -> None:
    found = get_many(db, agent, list(expected))
    for name, value in expected.items():
        if found.get(name) != value:
            raise Outdated(name)


def apply(db: Connection, agent: str, changes: Changes) -> None:
    removed = [name for name, value in changes.items() if value is None]
    for_each(db, "DELETE FROM notes WHERE agent = ? AND name IN ({})", (agent,), removed)
    for_rows(
        db,
        "INSERT INTO notes VALUES {}"
        " ON CONFLICT (agent, name) DO UPDATE SET value = excluded.value",
        [
            (agent, name, db.seal(value, _label(agent, name)))
            for name, value in changes.items()
            if value is not None
        ],
    )


class Notes:
    def __init__(self, database: Database, agent: str) -> None:
        self.database = database
        self.agent = agent

    async def get(self, name: str) -> str | None:
        return await self.database.read(lambda db: get_many(db, self.agent, [name]).get(name))

    async def under(self, prefix: str) -> dict[str, str]:
        query = (
            "SELECT name, value FROM notes WHERE agent = ? AND name >= ? AND name < ? ORDER BY name"
        )
        end = prefix + chr(0x10FFFF)  # A range, so that an agent's other notes are not read.

        def work(db: Connection) -> dict[str, str]:
            rows = db.execute(query, (self.agent, prefix, end))
            return {name: db.unseal(value, _label(self.agent, name)) for name, value in rows}

        return await self.database.read(work)

    async def change(self, changes: Changes) -> None:
        await self.database.write(lambda db: apply(db, self.agent, changes))


def _label(agent: str, name: str) -> str:
    return f"{agent}/{name}"

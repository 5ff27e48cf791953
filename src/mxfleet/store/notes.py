"""Small named values that an agent's sources of triggers keep across restarts.

Tokens and keys are among them, so every value is stored as a secret.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from mxfleet.core.messages import Trigger
from mxfleet.store.database import Connection, Database

Changes = Mapping[str, str | None]  # None removes a note.

# Stores triggers and changes to notes in one transaction. A trigger that is known is left out.
Accept = Callable[[Sequence[Trigger], Changes], Awaitable[None]]


class Outdated(Exception):
    """Another process has changed a note since it was read. Nothing was stored."""


def expect(db: Connection, agent: str, expected: Changes) -> None:
    for name, value in expected.items():
        if _get(db, agent, name) != value:
            raise Outdated(name)


def apply(db: Connection, agent: str, changes: Changes) -> None:
    for name, value in changes.items():
        if value is None:
            db.execute("DELETE FROM notes WHERE agent = ? AND name = ?", (agent, name))
        else:
            db.execute(
                "INSERT INTO notes VALUES (?, ?, ?)"
                " ON CONFLICT (agent, name) DO UPDATE SET value = excluded.value",
                (agent, name, db.seal(value, _label(agent, name))),
            )


class Notes:
    def __init__(self, database: Database, agent: str) -> None:
        self.database = database
        self.agent = agent

    async def get(self, name: str) -> str | None:
        return await self.database.read(lambda db: _get(db, self.agent, name))

    async def under(self, prefix: str) -> dict[str, str]:
        query = (
            "SELECT name, value FROM notes"
            " WHERE agent = ? AND substr(name, 1, length(?)) = ? ORDER BY name"
        )

        def work(db: Connection) -> dict[str, str]:
            rows = db.execute(query, (self.agent, prefix, prefix))
            return {name: db.unseal(value, _label(self.agent, name)) for name, value in rows}

        return await self.database.read(work)

    async def change(self, changes: Changes) -> None:
        await self.database.write(lambda db: apply(db, self.agent, changes))


def _get(db: Connection, agent: str, name: str) -> str | None:
    query = "SELECT value FROM notes WHERE agent = ? AND name = ?"
    row = db.execute(query, (agent, name)).fetchone()
    return db.unseal(row[0], _label(agent, name)) if row else None


def _label(agent: str, name: str) -> str:
    return f"{agent}/{name}"

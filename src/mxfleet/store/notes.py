"""Small named values that an agent's sources of triggers keep across restarts."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from mxfleet.core.messages import Trigger
from mxfleet.store.database import Connection, Database

Changes = Mapping[str, str | None]  # None removes a note.

# Stores triggers and changes to notes in one transaction. A trigger that is known is left out.
Accept = Callable[[Sequence[Trigger], Changes], Awaitable[None]]


def apply(db: Connection, agent: str, changes: Changes) -> None:
    for name, value in changes.items():
        if value is None:
            db.execute("DELETE FROM notes WHERE agent = ? AND name = ?", (agent, name))
        else:
            db.execute(
                "INSERT INTO notes VALUES (?, ?, ?)"
                " ON CONFLICT (agent, name) DO UPDATE SET value = excluded.value",
                (agent, name, value),
            )


class Notes:
    def __init__(self, database: Database, agent: str) -> None:
        self._database = database
        self._agent = agent

    async def get(self, name: str) -> str | None:
        query = "SELECT value FROM notes WHERE agent = ? AND name = ?"
        row = await self._database.read(
            lambda db: db.execute(query, (self._agent, name)).fetchone()
        )
        return str(row[0]) if row else None

    async def under(self, prefix: str) -> dict[str, str]:
        query = "SELECT name, value FROM notes WHERE agent = ? AND substr(name, 1, ?) = ?"
        values = (self._agent, len(prefix), prefix)
        return await self._database.read(lambda db: dict(db.execute(query, values)))

    async def change(self, changes: Changes) -> None:
        await self._database.write(lambda db: apply(db, self._agent, changes))

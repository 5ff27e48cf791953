"""Small named values that an agent's sources of triggers keep across restarts.

Tokens and keys are among them, so every value is stored as a secret.
"""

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
                (agent, name, db.seal(value, _label(agent, name))),
            )


class Notes:
    def __init__(self, database: Database, agent: str) -> None:
        self.database = database
        self.agent = agent

    async def get(self, name: str) -> str | None:
        query = "SELECT name, value FROM notes WHERE agent = ? AND name = ?"
        return (await self._select(query, name)).get(name)

    async def under(self, prefix: str) -> dict[str, str]:
        query = "SELECT name, value FROM notes WHERE agent = ? AND substr(name, 1, length(?)) = ?"
        return await self._select(f"{query} ORDER BY name", prefix, prefix)

    async def change(self, changes: Changes) -> None:
        await self.database.write(lambda db: apply(db, self.agent, changes))

    async def _select(self, query: str, *values: str) -> dict[str, str]:
        def work(db: Connection) -> dict[str, str]:
            rows = db.execute(query, (self.agent, *values))
            return {name: db.unseal(value, _label(self.agent, name)) for name, value in rows}

        return await self.database.read(work)


def _label(agent: str, name: str) -> str:
    return f"{agent}/{name}"

"""The fleet's database, SQLite or PostgreSQL. A transaction is a plain function on one thread.

So a transaction costs one thread hop, and cancelling its caller never leaves it half done.
Writes take turns, across processes and machines, and a read sees one moment.
Only plain values leave that thread: a statement's result is fetched whole, and a transaction that
returns its connection or a lazy iterator is refused.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from mxfleet.core.values.database import Postgres
from mxfleet.store.errors import LeaseLost, StoreError, Unreachable
from mxfleet.store.fence import Fence
from mxfleet.store.sql import Connection
from mxfleet.store.sqlite import FILE_NAME, File, open_file

if TYPE_CHECKING:
    from mxfleet.store.postgres.server import Server

__all__ = [
    "FILE_NAME",
    "Connection",
    "Database",
    "LeaseLost",
    "StoreError",
    "Unreachable",
    "open_database",
]

T = TypeVar("T")


@dataclass(eq=False)
class Database:
    engine: "File | Server"
    fence: Fence | None = None  # On the handle that comes with an agent's lease.

    @property
    def server(self) -> "Server | None":
        return None if isinstance(self.engine, File) else self.engine

    @property
    def shared(self) -> bool:
        """Whether launchers on other machines may be using it too."""
        return self.server is not None

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await self.engine.read(lambda db: _plain(work(db), db))

    async def write(self, work: Callable[[Connection], T]) -> T:
        """On disk when this returns. When it raises, it was done whole or not at all."""
        result = await self.engine.write(lambda db: _plain(work(db), db), self.fence)
        self.check()  # A process that froze after the commit must not act on it.
        return result

    def check(self) -> None:
        """Raise `LeaseLost` if the agent may be another launcher's. It asks no server."""
        if self.fence:
            self.fence.check()


@asynccontextmanager
async def open_database(data: Path, postgres: Postgres | None = None) -> AsyncIterator[Database]:
    """Open the fleet's database, making or migrating its tables as needed."""
    if not postgres:
        async with open_file(data) as file:
            yield await _indexed(Database(file))
        return
    from mxfleet.store.postgres.server import open_server

    async with open_server(postgres) as server:
        if (data / FILE_NAME).exists() and not await server.read(_has_state):
            await _refuse_to_forget(data)
        yield await _indexed(Database(server))


async def _indexed(database: Database) -> Database:
    behind = "SELECT max(number) > (SELECT coalesce(max(number), 0) FROM audit_index) FROM audit"
    if await database.read(lambda db: db.execute(behind).fetchone()[0]):
        from mxfleet.store.audit_index import catch_up

        await catch_up(database)
    return database


def _plain(result: T, db: Connection) -> T:
    if result is db or isinstance(result, Iterator):
        raise TypeError("a transaction must return plain values, such as a list")
    return result


async def _refuse_to_forget(data: Path) -> None:
    async with open_file(data) as file:
        if await file.read(_has_state):
            raise StoreError(
                f"the fleet's state is in {data / FILE_NAME}, and the PostgreSQL database is "
                "empty. Move it there with `mxfleet migrate`, or move the file away to start anew."
            )


def _has_state(db: Connection) -> bool:
    return any(db.execute(f"SELECT 1 FROM {t} LIMIT 1").fetchone() for t in ("turns", "notes"))

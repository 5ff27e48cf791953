"""What mautrix's crypto store needs of an asyncpg connection, on either of our databases."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from mautrix.crypto import PgCryptoStore
from mautrix.util.async_db import Database, Scheme
from yarl import URL


class Statements(ABC):
    scheme: Scheme
    in_transaction = False

    @abstractmethod
    async def fetch(self, query: str, *values: object, timeout: object = None) -> list[Any]:
        """Each row can be read by position and by name."""

    @abstractmethod
    async def begin(self) -> None: ...

    @abstractmethod
    async def commit(self) -> None: ...

    @abstractmethod
    def rollback_soon(self) -> None:
        """Before any later statement, and without a wait that could be cancelled."""

    async def execute(self, query: str, *values: object, timeout: object = None) -> None:
        await self.fetch(query, *values)

    async def executemany(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            await self.fetch(query, *row)

    async def fetchrow(self, query: str, *values: object, timeout: object = None) -> Any:
        return next(iter(await self.fetch(query, *values)), None)

    async def fetchval(
        self, query: str, *values: object, column: int = 0, timeout: object = None
    ) -> Any:
        row = await self.fetchrow(query, *values)
        return None if row is None else row[column]

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        if self.in_transaction:
            yield
            return
        self.in_transaction = True
        try:
            await self.begin()
            yield
            await self.commit()
        except BaseException:
            self.rollback_soon()
            raise
        finally:
            self.in_transaction = False


class Tables(Database):  # type: ignore[misc]
    """One agent's. Whoever holds the lock has the connection."""

    def __init__(self, statements: Statements, lock: asyncio.Lock) -> None:
        super().__init__(URL(), upgrade_table=PgCryptoStore.upgrade_table)
        self.scheme = statements.scheme
        self._statements = statements
        self._lock = lock

    @asynccontextmanager
    async def acquire_direct(self) -> AsyncIterator[Statements]:
        async with self._lock:
            yield self._statements

    async def start(self) -> None:
        # As one transaction, or a kill could leave the tables without their version.
        async with self.acquire() as connection, connection.transaction():
            await super().start()

    async def stop(self) -> None:
        """The connection is closed by whoever opened it."""

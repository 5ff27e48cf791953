"""Implements the part of asyncpg's API that mautrix's crypto store uses, on both databases."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from mautrix.crypto import PgCryptoStore
from mautrix.util.async_db import Database, Scheme
from yarl import URL


class Statements(ABC):
    """An asyncpg-style connection. A subclass implements the four abstract methods."""

    scheme: Scheme
    in_transaction = False

    @abstractmethod
    async def fetch(self, query: str, *values: object, timeout: object = None) -> list[Any]:
        """Run a query. Each returned row can be read by position and by name."""

    @abstractmethod
    async def begin(self) -> None:
        """Start a transaction."""

    @abstractmethod
    async def commit(self) -> None:
        """Commit the transaction."""

    @abstractmethod
    def rollback_soon(self) -> None:
        """Queue a rollback before any later statement.

        It does not wait, so it cannot be cancelled.
        """

    async def execute(self, query: str, *values: object, timeout: object = None) -> None:
        """Run a statement and discard its result."""
        await self.fetch(query, *values)

    async def executemany(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        """Run a statement once for each row."""
        for row in rows:
            await self.fetch(query, *row)

    async def fetchrow(self, query: str, *values: object, timeout: object = None) -> Any:
        """Return the first row, or None."""
        return next(iter(await self.fetch(query, *values)), None)

    async def fetchval(
        self, query: str, *values: object, column: int = 0, timeout: object = None
    ) -> Any:
        """Return one column of the first row, or None."""
        row = await self.fetchrow(query, *values)
        return None if row is None else row[column]

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Run the block in a transaction, or in the current one if there is one."""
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
    """One agent's crypto tables. The lock gives exclusive use of the connection."""

    def __init__(self, statements: Statements, lock: asyncio.Lock) -> None:
        super().__init__(URL(), upgrade_table=PgCryptoStore.upgrade_table)
        self.scheme = statements.scheme
        self._statements = statements
        self._lock = lock

    @asynccontextmanager
    async def acquire_direct(self) -> AsyncIterator[Statements]:
        """Lock the connection and yield it."""
        async with self._lock:
            yield self._statements

    async def start(self) -> None:
        """Create or upgrade the tables."""
        # Use one transaction, so that a crash cannot leave tables without their version.
        async with self.acquire() as connection, connection.transaction():
            await super().start()

    async def stop(self) -> None:
        """Do nothing, because the code that opened the connection closes it."""

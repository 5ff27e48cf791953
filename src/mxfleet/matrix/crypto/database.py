"""Opens an agent's crypto store: mautrix's tables, in a SQLite file of the agent's own.

mautrix's SQLite driver takes a thread for each file, and leaves a cancelled transaction open.
This one shares a thread between all agents, and rolls back.
"""

import asyncio
import re
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from mautrix.crypto import PgCryptoStore
from mautrix.util.async_db import Database, Scheme
from yarl import URL

from mxfleet.matrix.api import AccountError

T = TypeVar("T")

# One thread, so that statements run in the order given even when their caller is cancelled.
_THREAD = ThreadPoolExecutor(1, "crypto")
_PLACEHOLDER = re.compile(r"\$(?=\d)")


async def _off_loop(work: Callable[[], T]) -> T:
    return await asyncio.shield(asyncio.get_running_loop().run_in_executor(_THREAD, work))


class _Connection:
    """What mautrix's store needs of an asyncpg connection."""

    scheme = Scheme.SQLITE

    def __init__(self, sqlite: sqlite3.Connection) -> None:
        self._sqlite = sqlite
        self._in_transaction = False

    async def fetch(self, query: str, *values: object, timeout: object = None) -> list[Any]:
        query = _PLACEHOLDER.sub("?", query)
        return await _off_loop(lambda: self._sqlite.execute(query, values).fetchall())

    execute = fetch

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
        if self._in_transaction:
            yield
            return
        self._in_transaction = True
        try:
            await self.execute("BEGIN IMMEDIATE")
            yield
            await self.execute("COMMIT")
        except BaseException:
            _THREAD.submit(self._sqlite.rollback)
            raise
        finally:
            self._in_transaction = False


class _File(Database):  # type: ignore[misc]
    scheme = Scheme.SQLITE

    def __init__(self, sqlite: sqlite3.Connection) -> None:
        super().__init__(URL("sqlite:"), upgrade_table=PgCryptoStore.upgrade_table)
        self._sqlite = sqlite
        self._connection = _Connection(sqlite)
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def acquire_direct(self) -> AsyncIterator[_Connection]:
        async with self._lock:
            yield self._connection

    async def stop(self) -> None:
        await _off_loop(self._sqlite.close)


def _connect(file: Path) -> sqlite3.Connection:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not file.exists():
        file.touch(mode=0o600)
    sqlite = sqlite3.connect(file, isolation_level=None, detect_types=sqlite3.PARSE_DECLTYPES)
    sqlite.row_factory = sqlite3.Row
    try:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            sqlite.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        sqlite.close()
        raise
    return sqlite


@asynccontextmanager
async def open_crypto_database(folder: Path) -> AsyncIterator[Database]:
    file = folder / "crypto.db"
    try:
        database = _File(await _off_loop(lambda: _connect(file)))
    except (sqlite3.Error, OSError) as error:
        raise AccountError(
            f"The crypto store {file} cannot be opened: {error}. Mend its permissions, restore it "
            "from a backup, or move it away to start as a new device."
        ) from None
    try:
        # As one transaction, or a kill could leave the tables without their version.
        async with database.acquire() as connection, connection.transaction():
            await database.start()
        yield database
    finally:
        await database.stop()

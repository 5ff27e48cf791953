"""The fleet's SQLite database. A transaction is a plain function that runs on one thread.

So a transaction costs one thread hop, and cancelling its caller never leaves it half done.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Connection = sqlite3.Connection

FILE_NAME = "fleet.db"


class StoreError(Exception):
    """The database cannot be opened, read or written. The message says why."""


class Database:
    def __init__(self, connection: Connection, thread: ThreadPoolExecutor) -> None:
        self._connection = connection
        self._thread = thread

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await _on(self._thread, lambda: _transact(self._connection, "BEGIN", work))

    async def write(self, work: Callable[[Connection], T]) -> T:
        """On disk when this returns, or not done at all when it raises."""
        return await _on(self._thread, lambda: _transact(self._connection, "BEGIN IMMEDIATE", work))


@asynccontextmanager
async def open_database(data: Path) -> AsyncIterator[Database]:
    """Open the database in a fleet's data folder, making or migrating it as needed."""
    with ThreadPoolExecutor(1, "store") as thread:
        connection = await _on(thread, lambda: _connect(data))
        try:
            yield Database(connection, thread)
        finally:
            thread.submit(connection.close)


async def _on(thread: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    try:
        return await asyncio.get_running_loop().run_in_executor(thread, work)
    except (sqlite3.DatabaseError, OSError) as error:
        if isinstance(error, sqlite3.IntegrityError | sqlite3.ProgrammingError):
            raise
        raise StoreError(f"the fleet's database cannot be used: {error}") from error


def _transact(connection: Connection, begin: str, work: Callable[[Connection], T]) -> T:
    connection.execute(begin)
    with connection:
        return work(connection)


def _connect(data: Path) -> Connection:
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = data / FILE_NAME
    if not path.exists():
        path.touch(mode=0o600)
    connection = sqlite3.connect(path, isolation_level=None, timeout=10)
    try:
        scripts = sorted(files(__package__).joinpath("migrations").iterdir(), key=str)
        if (version := _version(connection)) > len(scripts):
            raise StoreError(
                f"{path} was written by a newer mxfleet (format {version}; this one reads up to "
                f"{len(scripts)}). It was left untouched: upgrade mxfleet."
            )
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        if version < len(scripts):
            texts = [script.read_text() for script in scripts]
            _transact(connection, "BEGIN IMMEDIATE", lambda db: _migrate(db, texts))
    except BaseException:
        connection.close()
        raise
    return connection


def _version(db: Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _migrate(db: Connection, scripts: list[str]) -> None:
    # The version is read again under the lock: another process may have got here first.
    for script in scripts[_version(db) :]:
        for statement in script.split(";\n"):
            db.execute(statement)
    db.execute(f"PRAGMA user_version = {len(scripts)}")

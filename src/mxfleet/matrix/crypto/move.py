"""Copies an agent's crypto store from its SQLite file into its PostgreSQL schema."""

from pathlib import Path

from mxfleet.matrix.crypto.database import open_crypto_database
from mxfleet.store.kv import KVStore

PAGE = 5000


async def copy_crypto_store(folder: Path, notes: KVStore) -> None:
    """Copy every table, and replace any rows that an earlier attempt left."""
    async with (
        open_crypto_database(folder) as source,
        open_crypto_database(folder, notes) as target,
        # `acquire` would return the first database's connection for both.
        source.acquire_direct() as reader,
        target.acquire_direct() as writer,
        writer.transaction(),
    ):
        for (table,) in await reader.fetch("SELECT name FROM sqlite_master WHERE type = 'table'"):
            if table.startswith("sqlite_"):
                continue
            await writer.execute(f'DELETE FROM "{table}"')
            query = f'SELECT rowid, * FROM "{table}" WHERE rowid > $1 ORDER BY rowid LIMIT {PAGE}'
            last = 0
            while rows := await reader.fetch(query, last):
                records, columns = [row[1:] for row in rows], rows[0].keys()[1:]
                await writer.copy_records_to_table(table, records=records, columns=columns)
                last = rows[-1][0]

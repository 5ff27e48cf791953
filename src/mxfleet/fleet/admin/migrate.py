"""Moves a fleet from SQLite to PostgreSQL.

The fleet's tables are copied last, in one transaction. Until it commits, the database counts as
empty. So no launcher here starts on it, and an interrupted move can be run again.
"""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from mxfleet.core.values.database import Postgres
from mxfleet.fleet.process.lock import agent_lock, launcher_lock
from mxfleet.matrix.crypto.database import FILE_NAME
from mxfleet.matrix.crypto.move import copy_crypto_store
from mxfleet.store.database import Database
from mxfleet.store.kv import KVStore
from mxfleet.store.postgres.move import move_tables, refuse_unless_empty
from mxfleet.store.postgres.server import open_server


@dataclass(frozen=True)
class Moved:
    """How much was moved."""

    turns: int
    audit_entries: int
    crypto_stores: int


async def move(data: Path, postgres: Postgres) -> Moved:
    """Copy the crypto stores and the fleet's tables to an empty PostgreSQL database."""
    with ExitStack() as locks:
        locks.enter_context(launcher_lock(data))
        folders = [file.parent for file in sorted(data.glob(f"agents/*/{FILE_NAME}"))]
        for folder in folders:
            locks.enter_context(agent_lock(data, folder.name))
        async with open_server(postgres) as server:
            await server.read(refuse_unless_empty)
            for folder in folders:
                await copy_crypto_store(folder, KVStore(Database(server), folder.name))
            counts = await move_tables(data, server)
    return Moved(counts["turns"], counts["audit"], len(folders))

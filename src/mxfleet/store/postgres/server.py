"""A process's connections to PostgreSQL. Their number does not depend on the number of agents."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager
from typing import Any, TypeVar

from mxfleet.core.values.database import Postgres
from mxfleet.store.fence import Fence
from mxfleet.store.postgres import dialect, schema
from mxfleet.store.postgres.link import Link
from mxfleet.store.postgres.sealing import Key
from mxfleet.store.sql import Connection, Rows

T = TypeVar("T")

CRYPTO_LINKS = 4


class _Connection:
    def __init__(self, link: Link, key: Key) -> None:
        self._link = link
        self.seal, self.unseal = key.seal, key.unseal

    def execute(self, query: str, values: Sequence[Any] = ()) -> Rows:
        with self._link.execute(dialect.query(query), values) as cursor:
            return Rows(cursor.fetchall(), cursor.rowcount)

    def executemany(self, query: str, rows: Iterable[Sequence[Any]]) -> None:
        # Not pipelined: the server's idle timeout would miss a client that froze halfway.
        for row in rows:
            self.execute(query, row)


class Server:
    """The PostgreSQL engine: one main connection, and a few for the crypto stores."""

    def __init__(self, url: str, link: Link, key: Key, crypto_links: list[Link]) -> None:
        self.url = url
        self.link = link
        self.connection: Connection = _Connection(link, key)
        self._crypto_links = [(each, asyncio.Lock()) for each in crypto_links]

    async def read(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in a read-only snapshot."""
        return await self.link.run(lambda: self._transact(schema.BEGIN_READ, work, None))

    async def write(self, work: Callable[[Connection], T], fence: Fence | None) -> T:
        """Run `work` under the global write lock, after checking the lease."""
        return await self.link.run(lambda: self._transact(schema.BEGIN_WRITE, work, fence))

    def crypto_link(self, agent: str) -> tuple[Link, asyncio.Lock]:
        """Return the agent's connection, and the lock to hold while using it.

        An agent always gets the same one, so that its statements stay in order.
        """
        return self._crypto_links[zlib.crc32(agent.encode()) % CRYPTO_LINKS]

    def _transact(self, opening: str, work: Callable[[Connection], T], fence: Fence | None) -> T:
        with self.link.transaction(opening, fence):
            return work(self.connection)


@asynccontextmanager
async def open_server(postgres: Postgres) -> AsyncIterator[Server]:
    """Connect to PostgreSQL and bring its schema up to date."""
    link, *crypto_links = links = [Link(postgres.url) for _ in range(1 + CRYPTO_LINKS)]
    with ExitStack() as stack:
        for each in links:
            stack.callback(each.close)
        key = await link.run(lambda: schema.prepare(link, postgres.secret))
        yield Server(postgres.url, link, key, crypto_links)

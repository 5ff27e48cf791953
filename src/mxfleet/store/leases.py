"""Gives each agent one owner among the launchers that share a PostgreSQL database.

A launcher's leases last for `TERM` after its last renewal, by the server's clock. By its own
clock it gives them up a little sooner, so it has stopped acting before another can start. No
statement here is part of a transaction, so a launcher that freezes holds up nobody's renewal.
"""

import asyncio
import json
import os
import secrets
import socket
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from mxfleet.store.database import Database, StoreError
from mxfleet.store.fence import Fence, now
from mxfleet.store.sql import NOW

BEAT = 1.0
TERM = 5.0
MARGIN = 0.5
STUCK = 5.0
PATIENCE = 2.0  # Short enough to try a new connection within the term.

_STANDING = f"""
    SELECT id, offers, (SELECT json_object_agg(agent, token) FROM leases WHERE launcher = id)
    FROM launchers WHERE expires_at > {NOW}
"""
_RENEW = f"""
    INSERT INTO launchers VALUES ($1, $2, {NOW} + $3)
    ON CONFLICT (id) DO UPDATE SET offers = excluded.offers, expires_at = excluded.expires_at
"""
# The server's idle timeout misses a process that froze halfway through a large message.
_END_STUCK = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = user AND application_name = 'mxfleet'
    AND state = 'active' AND wait_event_type = 'Client'
    AND query_start < now() - make_interval(secs => $1)
"""
# A row is locked while its owner's write is under way, and is then left for the next try.
_FREE = (
    "DELETE FROM leases WHERE agent IN (SELECT agent FROM leases WHERE {} FOR UPDATE SKIP LOCKED)"
)
_FREE_OWN = _FREE.format("launcher = $1 AND token <> ALL ($2::text[])")
_FREE_LAPSED = _FREE.format(f"launcher NOT IN (SELECT id FROM launchers WHERE expires_at > {NOW})")
_TAKE = (
    "INSERT INTO leases SELECT unnest($1::text[]), $2, unnest($3::text[]) ON CONFLICT DO NOTHING"
)


@dataclass(frozen=True)
class Standing:
    launchers: Mapping[str, frozenset[str]]  # The live ones, with the agents that each can run.
    owners: Mapping[str, str]  # By agent.


@dataclass(frozen=True)
class Lease:
    agent: str
    database: Database  # Fenced: nothing can be written through it once the lease is lost.
    lost: asyncio.Event


class Leases:
    def __init__(self, database: Database) -> None:
        from mxfleet.store.postgres.link import Link

        assert database.server, "a SQLite file has one launcher, which needs no lease"
        self.id = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}"
        self._database = database
        self._link = Link(database.server.url, PATIENCE)
        self._fences: dict[str, Fence] = {}  # By token.
        self._until = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._one_at_a_time = asyncio.Lock()

    async def renew(self, offers: Collection[str]) -> Standing:
        """Call it every `BEAT`. It also gives up the leases that were lost."""
        async with self._one_at_a_time:
            kept, asked = self._kept(), now()

            def work() -> list[Any]:
                self._link.first(_RENEW, (self.id, json.dumps(sorted(offers)), TERM))
                self._link.execute(_FREE_OWN, (self.id, kept))
                self._link.execute(_END_STUCK, (STUCK,))
                return self._link.execute(_STANDING).fetchall()

            rows = await self._link.run(work)
            self._extend(asked + TERM - MARGIN, _tokens(rows))
            return _standing(rows)

    async def take(self, agents: Iterable[str]) -> list[Lease]:
        """The result is for those that had no live owner. It needs a recent renewal."""
        async with self._one_at_a_time:
            tokens = {agent: secrets.token_hex(16) for agent in sorted(agents)}
            if not tokens or now() >= self._until:
                return []
            kept = self._kept()

            def work() -> list[Any]:
                self._link.first(_FREE_OWN, (self.id, kept))
                self._link.execute(_FREE_LAPSED)
                self._link.execute(f"DELETE FROM launchers WHERE expires_at < {NOW}")
                self._link.execute(_TAKE, (list(tokens), self.id, list(tokens.values())))
                return self._link.execute(_STANDING).fetchall()

            ours = _tokens(await self._link.run(work))
            fences = [Fence(agent, t, self._until) for agent, t in tokens.items() if t in ours]
            self._fences |= {fence.token: fence for fence in fences}
            return [
                Lease(fence.agent, replace(self._database, fence=fence), fence.lost)
                for fence in fences
                if fence.holds()
            ]

    async def release(self, lease: Lease) -> None:
        """If the server cannot be told now, the next renewal tells it."""
        assert lease.database.fence
        lease.database.fence.lose("it was given up")
        query, token = _FREE.format("token = $1"), lease.database.fence.token
        with suppress(StoreError):
            await self._link.run(lambda: self._link.first(query, (token,)))

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._lose_all("the launcher has stopped")
        query = "DELETE FROM launchers WHERE id = $1"
        try:
            with suppress(StoreError):  # Then they run out by themselves.
                await self._link.run(lambda: self._link.first(query, (self.id,)))
        finally:
            self._link.close()

    def _kept(self) -> list[str]:
        self._fences = {token: fence for token, fence in self._fences.items() if fence.holds()}
        return list(self._fences)

    def _extend(self, until: float, stored: set[str]) -> None:
        for fence in self._fences.values():
            if fence.token not in stored:
                fence.lose("another launcher has taken it")
            elif fence.holds():  # An answer that comes late revives nothing.
                fence.until = until
        self._until = until
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(
            until - now(), self._lose_all, "it was not renewed in time"
        )

    def _lose_all(self, why: str) -> None:
        for fence in self._fences.values():
            fence.lose(why)


@asynccontextmanager
async def open_leases(database: Database) -> AsyncIterator[Leases]:
    """Leaving frees every agent at once."""
    leases = Leases(database)
    try:
        yield leases
    finally:
        await leases.close()


async def standing(database: Database) -> Standing:
    if not database.shared:
        return Standing({}, {})
    return _standing(await database.read(lambda db: db.execute(_STANDING).fetchall()))


def _standing(rows: list[Any]) -> Standing:
    return Standing(
        {launcher: frozenset(json.loads(offers)) for launcher, offers, _ in rows},
        {agent: launcher for launcher, _, held in rows for agent in held or ()},
    )


def _tokens(rows: list[Any]) -> set[str]:
    return {token for *_, held in rows for token in (held or {}).values()}

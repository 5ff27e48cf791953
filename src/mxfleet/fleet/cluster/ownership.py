"""Which agents are this launcher's to run: on SQLite all, on PostgreSQL those that it leases."""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator, Mapping, Sequence, Set
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import NoReturn, Protocol

import structlog

from mxfleet.fleet.cluster.placement import Team, allot
from mxfleet.store.database import Database, StoreError
from mxfleet.store.leases import BEAT, TERM, Lease, Leases, Standing, open_leases

STRAY_AFTER = TERM + BEAT  # By then, one that was to take an agent and died is known to be dead.

log = structlog.get_logger()


@dataclass(frozen=True)
class Hold:
    database: Database
    lost: asyncio.Event | None = None


class Ownership(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def launchers(self) -> Mapping[str, Set[str]]:
        """Those that live, this one too, each with the agents that it can run."""

    def share(self, offers: Set[str], held: Set[str], teams: Sequence[Team]) -> Set[str]:
        """Those of its offers that this launcher should run now. Nobody runs the `held` ones."""

    async def take(self, agent_ids: Sequence[str]) -> Mapping[str, Hold]:
        """Those of them that nobody else runs. May raise `StoreError`."""

    async def release(self, agent_id: str) -> None: ...


class _Alone:
    """The lock on the data folder keeps every other launcher out."""

    def __init__(self, database: Database) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.launchers: Mapping[str, Set[str]] = {self.name: frozenset()}
        self._hold = Hold(database)

    def share(self, offers: Set[str], held: Set[str], teams: Sequence[Team]) -> Set[str]:
        self.launchers = {self.name: offers}
        return offers - held

    async def take(self, agent_ids: Sequence[str]) -> Mapping[str, Hold]:
        return dict.fromkeys(agent_ids, self._hold)

    async def release(self, agent_id: str) -> None:
        pass


class _Leased:
    def __init__(self, leases: Leases, standing: Standing) -> None:
        self.name = leases.id
        self._leases, self._standing = leases, standing
        self._own: dict[str, Lease] = {}
        self._offers: Set[str] = frozenset()
        self._offers_changed = asyncio.Event()
        self._question: object = None
        self._allotted: Mapping[str, str] = {}
        self._left_since: dict[str, float] = {}
        self._rescuing = False

    @property
    def launchers(self) -> Mapping[str, Set[str]]:
        return {**self._standing.launchers, self.name: self._offers}

    def share(self, offers: Set[str], held: Set[str], teams: Sequence[Team]) -> Set[str]:
        if offers != self._offers:
            self._offers = offers
            self._offers_changed.set()
        owners = {name: by for name, by in self._standing.owners.items() if by != self.name}
        owners |= dict.fromkeys(self._own, self.name)
        if (question := (self.launchers, owners, held, teams)) != self._question:
            wanted = {name: offered - held for name, offered in self.launchers.items()}
            self._question, self._allotted = question, allot(wanted, owners, teams)
        mine = {name for name, launcher in self._allotted.items() if launcher == self.name}
        return mine | self._rescued(offers - held - mine, owners)

    def _rescued(self, others: Set[str], owners: Mapping[str, str]) -> Set[str]:
        """Launchers whose configs differ can each take an agent for the other's."""
        now = time.monotonic()
        self._left_since = {
            name: self._left_since.get(name, now) for name in others - owners.keys()
        }
        if not self._rescuing and any(now - at > STRAY_AFTER for at in self._left_since.values()):
            log.warning("takes what another launcher has left; check that their configs are alike")
            self._rescuing = True  # It gives nothing away either, until the launchers change.
        return {n for n in others if self._rescuing and owners.get(n) in (None, self.name)}

    async def take(self, agent_ids: Sequence[str]) -> Mapping[str, Hold]:
        free = (name for name in agent_ids if self._standing.owners.get(name) in (None, self.name))
        taken = await self._leases.take(free)
        self._own |= {lease.agent: lease for lease in taken}
        return {lease.agent: Hold(lease.database, lease.lost) for lease in taken}

    async def release(self, agent_id: str) -> None:
        if not (lease := self._own.pop(agent_id)).lost.is_set():  # A lost one goes by itself.
            await self._leases.release(lease)

    async def keep_renewing(self) -> NoReturn:
        failing = False
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._offers_changed.wait(), BEAT)
            self._offers_changed.clear()
            try:
                standing = await self._leases.renew(self._offers)
            except StoreError as error:
                if not failing:
                    log.error("cannot renew its leases", cause=str(error))
                failing = True
                self._left_since.clear()
                continue
            if failing or standing.launchers.keys() != self._standing.launchers.keys():
                log.info("shares the fleet", launchers=len(standing.launchers))
                self._rescuing = False
                self._left_since.clear()
            failing, self._standing = False, standing


@asynccontextmanager
async def open_ownership(database: Database) -> AsyncIterator[Ownership]:
    if not database.shared:
        yield _Alone(database)
        return
    async with open_leases(database) as leases:
        ownership = _Leased(leases, await leases.renew(()))
        renewing = asyncio.create_task(ownership.keep_renewing())
        try:
            yield ownership
        finally:
            renewing.cancel()
            await asyncio.wait([renewing])

"""Decides which agents this launcher runs: all on SQLite, and those it leases on PostgreSQL."""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator, Mapping, Sequence, Set
from contextlib import asynccontextmanager
from typing import NoReturn

import structlog

from mxfleet.concurrency import wait_for
from mxfleet.fleet.cluster.placement import Team, assign
from mxfleet.store.database import Database, StoreError
from mxfleet.store.leases import LEASE_DURATION, RENEW_INTERVAL, ClusterState, Lease, Leases

# By then, the lease of a dead launcher that should have taken the agent has expired.
UNCLAIMED_TIMEOUT = LEASE_DURATION + RENEW_INTERVAL

log = structlog.get_logger()


class _SoleOwnership:
    """Ownership on SQLite, where the lock on the data folder keeps other launchers out."""

    def __init__(self, database: Database) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.launchers: Mapping[str, Set[str]] = {self.name: frozenset()}
        self._database = database

    def share(self, offers: Set[str], held: Set[str], teams: Sequence[Team]) -> Set[str]:
        """Return the offered agents that are not `held` (stopped by an operator)."""
        self.launchers = {self.name: offers}
        return offers - held

    async def take(self, agent_ids: Sequence[str]) -> Mapping[str, Lease]:
        """Return a lease that never expires for each agent."""
        return {name: Lease(name, self._database) for name in agent_ids}

    async def release(self, agent_id: str) -> None:
        """Do nothing, since no other launcher could take the agent."""


class _LeasedOwnership:
    """Ownership on PostgreSQL, where launchers share the agents through leases."""

    def __init__(self, leases: Leases, cluster: ClusterState) -> None:
        self.name = leases.id
        self._leases, self._cluster = leases, cluster
        self._own: dict[str, Lease] = {}
        self._offers: Set[str] = frozenset()
        self._offers_changed = asyncio.Event()
        self._last_inputs: object = None
        self._assigned: Mapping[str, str] = {}
        self._unclaimed: dict[str, float] = {}  # Since when each agent has had no owner.
        self._taking_over = False

    @property
    def launchers(self) -> Mapping[str, Set[str]]:
        """The live launchers, including this one, each with the agents that it can run."""
        return {**self._cluster.launchers, self.name: self._offers}

    def share(self, offers: Set[str], held: Set[str], teams: Sequence[Team]) -> Set[str]:
        """Return the offered agents that this launcher should run now.

        No launcher runs `held` ones.
        """
        if offers != self._offers:
            self._offers = offers
            self._offers_changed.set()
        owners = {name: by for name, by in self._cluster.owners.items() if by != self.name}
        owners |= dict.fromkeys(self._own, self.name)
        if (inputs := (self.launchers, owners, held, teams)) != self._last_inputs:
            wanted = {name: offered - held for name, offered in self.launchers.items()}
            self._last_inputs, self._assigned = inputs, assign(wanted, owners, teams)
        mine = {name for name, launcher in self._assigned.items() if launcher == self.name}
        return mine | self._take_over(offers - held - mine, owners)

    def _take_over(self, others: Set[str], owners: Mapping[str, str]) -> Set[str]:
        """Return the agents to take over because their assigned launcher has not taken them.

        This happens when launchers have different configs, and each assigns an agent to the other.
        """
        now, free = time.monotonic(), others - owners.keys()
        self._unclaimed = {name: self._unclaimed.get(name, now) for name in free}
        overdue = any(now - at > UNCLAIMED_TIMEOUT for at in self._unclaimed.values())
        if overdue and not self._taking_over:
            log.warning("takes what another launcher has left; check that their configs are alike")
            # It also keeps its own agents, until the set of launchers changes.
            self._taking_over = True
        return {n for n in others if self._taking_over and owners.get(n) in (None, self.name)}

    async def take(self, agent_ids: Sequence[str]) -> Mapping[str, Lease]:
        """Lease those of the agents that no other launcher runs. May raise `StoreError`."""
        free = (name for name in agent_ids if self._cluster.owners.get(name) in (None, self.name))
        taken = {lease.agent: lease for lease in await self._leases.take(free)}
        self._own |= taken
        return taken

    async def release(self, agent_id: str) -> None:
        """Give up the agent's lease, so that another launcher can take it."""
        # A lost lease expires by itself.
        lease = self._own.pop(agent_id)
        if lease.lost and not lease.lost.is_set():
            await self._leases.release(lease)

    async def keep_renewing(self) -> NoReturn:
        """Renew the leases regularly, and at once when the offers change."""
        failing = False
        while True:
            await wait_for(self._offers_changed, RENEW_INTERVAL)
            self._offers_changed.clear()
            try:
                cluster = await self._leases.renew(self._offers)
            except StoreError as error:
                if not failing:
                    log.error("cannot renew its leases", cause=str(error))
                failing = True
                self._unclaimed.clear()
                continue
            if failing or cluster.launchers.keys() != self._cluster.launchers.keys():
                log.info("shares the fleet", launchers=len(cluster.launchers))
                self._taking_over = False
                self._unclaimed.clear()
            failing, self._cluster = False, cluster


Ownership = _SoleOwnership | _LeasedOwnership


@asynccontextmanager
async def open_ownership(database: Database) -> AsyncIterator[Ownership]:
    """Open the kind of ownership that suits the database, and keep its leases renewed."""
    if not database.shared:
        yield _SoleOwnership(database)
        return
    async with Leases(database) as leases:
        ownership = _LeasedOwnership(leases, await leases.renew(()))
        renewing = asyncio.create_task(ownership.keep_renewing())
        try:
            yield ownership
        finally:
            renewing.cancel()
            await asyncio.wait([renewing])

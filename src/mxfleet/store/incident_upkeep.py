"""Counts incidents, deletes old ones, and finds those that no webhook will ever resolve."""

from collections.abc import AsyncIterator, Sequence
from functools import partial

from mxfleet.core.values.incident import Incident, State
from mxfleet.store import incidents
from mxfleet.store.database import Connection, Database
from mxfleet.store.sql import for_each

OPEN_STATES: tuple[State, ...] = ("firing", "acknowledged", "silenced")
BATCH = 200  # All agents share the database, so transactions must stay short.

Counts = dict[str, dict[State, int]]  # By agent, and then by state.


async def count_open(database: Database, agents: Sequence[str]) -> Counts:
    """Count these agents' open incidents. It reads only their entries in an index."""
    query = (
        f"SELECT agent, state, count(*) FROM incidents WHERE {incidents.OPEN}"
        " AND agent IN ({}) GROUP BY agent, state"
    )
    counts = {agent: dict.fromkeys(OPEN_STATES, 0) for agent in agents}
    for agent, state, count in await database.read(lambda db: for_each(db, query, (), agents)):
        counts[agent][state] = count
    return counts


async def delete_resolved(database: Database, agent: str, before: float) -> None:
    """Delete the incidents that ended before a time."""
    query = "SELECT id FROM incidents WHERE agent = ? AND state = 'resolved' AND changed_at < ?"
    ids = [at for (at,) in await database.query(query, agent, before)]

    def delete(batch: list[str], db: Connection) -> None:
        old = "DELETE FROM incidents WHERE agent = ? AND state = 'resolved' AND id IN ({})"
        for_each(db, old, (agent,), batch)

    for start in range(0, len(ids), BATCH):
        await database.write(partial(delete, ids[start : start + BATCH]))


async def each_open(database: Database, agent: str) -> AsyncIterator[Incident]:
    """Yield the agent's open incidents, reading a few at a time."""
    query = f"SELECT id FROM incidents WHERE agent = ? AND {incidents.OPEN}"
    ids = [at for (at,) in await database.query(query, agent)]

    def load(batch: list[str], db: Connection) -> list[Incident]:
        return list(incidents.get_many(db, agent, batch).values())

    for start in range(0, len(ids), BATCH):
        for incident in await database.read(partial(load, ids[start : start + BATCH])):
            yield incident

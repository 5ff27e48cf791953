"""Stores control requests, such as start and stop. Every launcher reads them all, in order."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from mxfleet.store.database import Connection, Database

# `resume` tells an agent's launcher that another launcher has stored a turn for it.
Action = Literal["start", "stop", "restart", "kill", "reload", "resume"]

EVERY_AGENT = ""


@dataclass(frozen=True)
class ControlRequest:
    """An action for one agent, or for `EVERY_AGENT`. Numbers give the order of requests."""

    agent: str
    action: Action
    number: int


def add(db: Connection, action: Action, agents: Iterable[str]) -> int:
    """Store a request in the caller's transaction, and return its number."""
    number = int(db.execute("SELECT coalesce(max(number), 0) + 1 FROM wishes").fetchone()[0])
    db.executemany(
        "INSERT INTO wishes VALUES (?, ?, ?)"
        " ON CONFLICT (agent, action) DO UPDATE SET number = excluded.number",
        [(agent, action, number) for agent in agents],
    )
    return number


async def make(database: Database, action: Action, agents: Iterable[str]) -> int:
    """Store a request in its own transaction, and return its number."""
    return await database.write(lambda db: add(db, action, agents))


async def after(database: Database, number: int) -> list[ControlRequest]:
    """Return the requests that are newer than `number`, oldest first."""
    query = "SELECT agent, action, number FROM wishes WHERE number > ? ORDER BY number, agent"
    return [ControlRequest(*row) for row in await database.query(query, number)]


def held(
    requests: Iterable[ControlRequest], before: frozenset[str] = frozenset()
) -> frozenset[str]:
    """Return the agents that must stay stopped until someone starts them."""
    stopped = set(before)
    for request in requests:
        if request.action in ("stop", "kill"):
            stopped.add(request.agent)
        elif request.action in ("start", "restart"):
            stopped.discard(request.agent)
    return frozenset(stopped)

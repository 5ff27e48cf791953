"""What is asked of the launchers. Each of them reads every wish, in the order it was made."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from mxfleet.store.database import Connection, Database

# `resume` says that a turn was stored for the agent by another launcher than its own.
Action = Literal["start", "stop", "restart", "kill", "reload", "resume"]

EVERY_AGENT = ""


@dataclass(frozen=True)
class ControlRequest:
    agent: str
    action: Action
    number: int


def add(db: Connection, action: Action, agents: Iterable[str]) -> int:
    number = int(db.execute("SELECT coalesce(max(number), 0) + 1 FROM wishes").fetchone()[0])
    db.executemany(
        "INSERT INTO wishes VALUES (?, ?, ?)"
        " ON CONFLICT (agent, action) DO UPDATE SET number = excluded.number",
        [(agent, action, number) for agent in agents],
    )
    return number


async def make(database: Database, action: Action, agents: Iterable[str]) -> int:
    """The result is the wish's number."""
    return await database.write(lambda db: add(db, action, agents))


async def after(database: Database, number: int) -> list[ControlRequest]:
    query = "SELECT agent, action, number FROM wishes WHERE number > ? ORDER BY number, agent"
    return await database.read(
        lambda db: [ControlRequest(*row) for row in db.execute(query, (number,))]
    )


def held(wishes: Iterable[ControlRequest], before: frozenset[str] = frozenset()) -> frozenset[str]:
    """The agents that are to stay stopped, until someone starts them."""
    stopped = set(before)
    for wish in wishes:
        if wish.action in ("stop", "kill"):
            stopped.add(wish.agent)
        elif wish.action in ("start", "restart"):
            stopped.discard(wish.agent)
    return frozenset(stopped)

"""What launchers say of themselves and of their agents. Times are by the launcher's clock."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Literal, TypeVar

from mxfleet.core.policy.budget import Spending
from mxfleet.store.database import Connection, Database
from mxfleet.store.spending import day_of

State = Literal["running", "starting", "stopped", "disabled", "failed"]

EVERY = 2.0  # A launcher reports this often, and at once when an agent's state changes.
OVERDUE = 10.0


@dataclass(frozen=True)
class AgentReport:
    state: State
    reason: str = ""
    user_id: str = ""
    stopping: bool = False
    since: float | None = None
    rooms: int = 0
    synced_at: float | None = None
    queue: int = 0
    turns: int = 0
    errors: int = 0
    budget_tokens: int | None = None
    budget_usd: float | None = None
    outbox: int = 0
    outbox_since: float | None = None


@dataclass(frozen=True)
class LauncherReport:
    host: str
    pid: int
    since: float
    at: float
    rss: int
    cpu: float
    heeded: int  # The last wish that it has carried out.
    offers: Sequence[str] = ()  # The agents that it can run.
    problems: Sequence[str] = ()  # With the configs, when it last read them all.


Reports = dict[str, tuple[LauncherReport, dict[str, AgentReport]]]
T = TypeVar("T", AgentReport, LauncherReport)


async def save(
    database: Database,
    launcher: str,
    own: LauncherReport,
    agents: Mapping[str, AgentReport],
    saved: Mapping[str, AgentReport] | None,
) -> None:
    """`saved` is what the last call stored, if that is known. It is not written again."""

    def work(db: Connection) -> None:
        body, before = json.dumps(vars(own)), saved
        update = "UPDATE launcher_reports SET body = ? WHERE launcher = ?"
        # Another launcher clears the rows away if it takes this one for dead.
        if before is None or not db.execute(update, (body, launcher)).rowcount:
            _forget(db, launcher)
            db.execute("INSERT INTO launcher_reports VALUES (?, ?)", (launcher, body))
            before = {}
        for agent in before.keys() - agents.keys():
            query = "DELETE FROM agent_reports WHERE launcher = ? AND agent = ?"
            db.execute(query, (launcher, agent))
        db.executemany(
            "INSERT INTO agent_reports VALUES (?, ?, ?)"
            " ON CONFLICT (launcher, agent) DO UPDATE SET body = excluded.body",
            [(launcher, k, json.dumps(vars(v))) for k, v in agents.items() if v != before.get(k)],
        )

    await database.write(work)


async def keep_only(database: Database, living: Collection[str]) -> None:
    def work(db: Connection) -> None:
        for (launcher,) in db.execute("SELECT launcher FROM launcher_reports").fetchall():
            if launcher not in living:
                _forget(db, launcher)

    await database.write(work)


async def read(database: Database) -> Reports:
    def work(db: Connection) -> Reports:
        launchers = db.execute("SELECT launcher, body FROM launcher_reports ORDER BY launcher")
        found: Reports = {name: (_decode(LauncherReport, body), {}) for name, body in launchers}
        for name, agent, body in db.execute("SELECT launcher, agent, body FROM agent_reports"):
            found[name][1][agent] = _decode(AgentReport, body)
        return found

    return await database.read(work)


async def spent_today(database: Database, now: float) -> dict[str, Spending]:
    query = (
        "SELECT agent, sum(tokens), sum(usd), sum(unpriced) FROM spending"
        " WHERE day = ? GROUP BY agent"
    )
    rows = await database.read(lambda db: db.execute(query, (day_of(now),)).fetchall())
    return {agent: Spending(int(n), float(usd), int(unpriced)) for agent, n, usd, unpriced in rows}


def _forget(db: Connection, launcher: str) -> None:
    db.execute("DELETE FROM launcher_reports WHERE launcher = ?", (launcher,))
    db.execute("DELETE FROM agent_reports WHERE launcher = ?", (launcher,))


def _decode(kind: type[T], body: str) -> T:
    """A newer launcher on another machine may say more than this one knows of."""
    said = json.loads(body)
    return kind(**{each.name: said[each.name] for each in fields(kind) if each.name in said})

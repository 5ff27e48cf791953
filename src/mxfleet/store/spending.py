"""The sum of the journal's `Spent` entries for each agent, day (UTC) and person."""

from datetime import UTC, datetime

from mxfleet.core.policy.budget import Spending
from mxfleet.core.values.journal import Spent
from mxfleet.store.database import Connection, Database


def add(db: Connection, agent: str, person: str, spent: Spent) -> None:
    usage = spent.usage
    db.execute(
        "INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (agent, day, person) DO UPDATE"
        " SET tokens = spending.tokens + excluded.tokens, usd = spending.usd + excluded.usd,"
        " unpriced = spending.unpriced + excluded.unpriced",
        (agent, day_of(spent.at), person, usage.tokens, usage.usd or 0, int(usage.usd is None)),
    )


async def today(database: Database, agent: str, now: float, person: str | None = None) -> Spending:
    query = "SELECT person, tokens, usd, unpriced FROM spending WHERE agent = ? AND day = ?"
    rows = await database.read(lambda db: db.execute(query, (agent, day_of(now))).fetchall())
    counted = [row[1:] for row in rows if person in (None, row[0])]
    return Spending(*map(sum, zip(*counted, strict=True)))


def day_of(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).date().isoformat()

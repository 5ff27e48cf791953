"""The sum of the journal's `Spent` entries for each agent, day (UTC) and person."""

from datetime import UTC, datetime

from mxfleet.core.policy.budget import Spending
from mxfleet.core.values.journal import Spent
from mxfleet.store.database import Connection, Database


def add(db: Connection, agent: str, person: str, spent: Spent) -> None:
    """Add one entry to the day's total, in the caller's transaction."""
    usage = spent.usage
    db.execute(
        "INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (agent, day, person) DO UPDATE"
        " SET tokens = spending.tokens + excluded.tokens, usd = spending.usd + excluded.usd,"
        " unpriced = spending.unpriced + excluded.unpriced",
        (agent, day_of(spent.at), person, usage.tokens, usage.usd or 0, int(usage.usd is None)),
    )


async def today(database: Database, agent: str, now: float, person: str | None = None) -> Spending:
    """Return the agent's spending today (UTC), in total or for one person."""
    query = "SELECT person, tokens, usd, unpriced FROM spending WHERE agent = ? AND day = ?"
    rows = await database.query(query, agent, day_of(now))
    counted = [row[1:] for row in rows if person in (None, row[0])]
    return Spending(*map(sum, zip(*counted, strict=True)))


async def by_day(database: Database, now: float, days: int) -> dict[str, list[Spending]]:
    """Return each agent's spending on the last `days` days (UTC), if it spent anything."""
    positions = {day_of(now - 86400 * (days - 1 - at)): at for at in range(days)}
    query = (
        "SELECT agent, day, sum(tokens), sum(usd), sum(unpriced) FROM spending"
        " WHERE day >= ? AND day <= ? GROUP BY agent, day"
    )
    rows = await database.query(query, min(positions), max(positions))
    spent = {row[0]: [Spending()] * days for row in rows}
    for agent, day, tokens, usd, unpriced in rows:
        spent[agent][positions[day]] = Spending(int(tokens), float(usd), int(unpriced))
    return spent


def day_of(time: float) -> str:
    """Return the UTC date of a Unix time, as YYYY-MM-DD."""
    return datetime.fromtimestamp(time, UTC).date().isoformat()

"""Read-only views of what the whole fleet is doing. A damaged row never hides the others."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from mxfleet.core.policy.audit import AuditRecord
from mxfleet.core.policy.budget import Spending
from mxfleet.core.values.journal import Turn
from mxfleet.store import audit_index, codec
from mxfleet.store.database import Database
from mxfleet.store.spending import day_of


async def asking(database: Database) -> list[tuple[str, Turn]]:
    """The open turns that have asked for approval in a room, oldest first, with their agents."""
    query = (
        "SELECT id, agent, CASE WHEN position = 0 THEN opening END, kind, body"
        " FROM turns JOIN entries ON turn = id WHERE id IN ("
        "  SELECT id FROM turns WHERE open = 1 AND channel <> 'terminal'"
        "  AND EXISTS (SELECT 1 FROM entries WHERE turn = id AND kind = 'Requested')"
        ") ORDER BY id, position"
    )
    rows, turns = await database.read(lambda db: db.execute(query).fetchall()), []
    for (turn_id, agent), group in groupby(rows, key=lambda row: row[:2]):
        own = list(group)
        with suppress(ValueError, KeyError, TypeError):
            turns.append((agent, codec.decode_turn(turn_id, own[0][2], [row[3:] for row in own])))
    return turns


async def last_audited(database: Database, limit: int) -> list[tuple[int, AuditRecord | None]]:
    """Newest first, by number. None stands for a record that cannot be read."""
    query = "SELECT number, record FROM audit ORDER BY number DESC LIMIT ?"
    rows = await database.read(lambda db: db.execute(query, (limit,)).fetchall())
    return [(number, audit_index.readable(text)) for number, text in rows]


async def spent_by_day(database: Database, now: float, days: int) -> dict[str, list[Spending]]:
    """For each agent that has spent anything, every day up to today (UTC)."""
    places = {day_of(now - 86400 * (days - 1 - place)): place for place in range(days)}
    query = (
        "SELECT agent, day, sum(tokens), sum(usd), sum(unpriced) FROM spending"
        " WHERE day >= ? AND day <= ? GROUP BY agent, day"
    )
    rows = await database.read(lambda db: db.execute(query, (min(places), max(places))).fetchall())
    spent = {row[0]: [Spending()] * days for row in rows}
    for agent, day, tokens, usd, unpriced in rows:
        spent[agent][places[day]] = Spending(int(tokens), float(usd), int(unpriced))
    return spent


async def turns_by_minute(
    database: Database, agents: Sequence[str], now: float, minutes: int
) -> dict[str, list[int]]:
    """For each of those agents that was asked anything, every minute up to this one."""
    since = (now // 60 - minutes + 1) * 60
    # Naming the agents lets an index pass over the older turns. Not every SQLite has floor().
    query = (
        "SELECT agent, round((received_at - ?) / 60 - 0.4999), count(*) FROM turns"
        f" WHERE agent IN ({', '.join('?' * len(agents)) or 'NULL'})"
        " AND received_at >= ? AND opening IS NOT NULL GROUP BY 1, 2"
    )
    rows = await database.read(lambda db: db.execute(query, (since, *agents, since)).fetchall())
    turns = {row[0]: [0] * minutes for row in rows}
    for agent, minute, count in rows:
        turns[agent][min(int(minute), minutes - 1)] += count  # A launcher's clock may be ahead.
    return turns

"""Read-only views of what the whole fleet is doing. A damaged row never hides the others."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from mxfleet.core.policy.audit import AuditRecord
from mxfleet.core.values.journal import Turn
from mxfleet.store import audit_index, codec
from mxfleet.store.database import Database


async def asking(database: Database) -> list[tuple[str, Turn]]:
    """Return the open turns that requested approval in a room, with their agents, oldest first."""
    query = (
        "SELECT id, agent, CASE WHEN position = 0 THEN opening END, kind, body"
        " FROM turns JOIN entries ON turn = id WHERE id IN ("
        "  SELECT id FROM turns WHERE open = 1 AND channel <> 'terminal'"
        "  AND EXISTS (SELECT 1 FROM entries WHERE turn = id AND kind = 'Requested')"
        ") ORDER BY id, position"
    )
    rows, turns = await database.query(query), []
    for (turn_id, agent), group in groupby(rows, key=lambda row: row[:2]):
        own = list(group)
        with suppress(ValueError, KeyError, TypeError):
            turns.append((agent, codec.decode_turn(turn_id, own[0][2], [row[3:] for row in own])))
    return turns


async def last_audited(database: Database, limit: int) -> list[tuple[int, AuditRecord | None]]:
    """Return the latest audit records with their numbers, newest first. A damaged one is None."""
    rows = await database.query("SELECT number, record FROM audit ORDER BY 1 DESC LIMIT ?", limit)
    return [(number, audit_index.readable(text)) for number, text in rows]


async def turns_by_minute(
    database: Database, agents: Sequence[str], now: float, minutes: int
) -> dict[str, list[int]]:
    """Count each agent's turns in each of the last `minutes` minutes. Idle agents are omitted."""
    since = (now // 60 - minutes + 1) * 60
    # Listing the agents lets an index skip older turns. Not every SQLite has floor().
    query = (
        "SELECT agent, round((received_at - ?) / 60 - 0.4999), count(*) FROM turns"
        f" WHERE agent IN ({', '.join('?' * len(agents)) or 'NULL'})"
        " AND received_at >= ? AND opening IS NOT NULL GROUP BY 1, 2"
    )
    rows = await database.query(query, since, *agents, since)
    turns = {row[0]: [0] * minutes for row in rows}
    for agent, minute, count in rows:
        turns[agent][min(int(minute), minutes - 1)] += count  # A launcher's clock may be ahead.
    return turns

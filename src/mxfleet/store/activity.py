"""Read-only views of what the whole fleet is doing. A damaged row never hides the others."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from mxfleet.core.policy.audit import AuditRecord
from mxfleet.core.values.journal import Turn
from mxfleet.store import audit_index, codec
from mxfleet.store.database import Database

MAX_CODES = 2000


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


async def codes(
    database: Database, agents: Sequence[str], since: float
) -> list[tuple[str, str, int, bool]]:
    """Return the latest codes of requests and runs that have not been resumed, newest first.

    Each comes with its agent, its turn's ID, and whether that turn is open.
    """
    query = (
        "SELECT code, c.agent, turn, open FROM approval_codes AS c JOIN turns ON id = turn"
        f" WHERE c.agent IN ({', '.join('?' * len(agents)) or 'NULL'}) AND c.received_at >= ?"
        " AND resumed = 0 AND opening IS NOT NULL ORDER BY turn DESC LIMIT ?"
    )
    rows = await database.query(query, *agents, since, MAX_CODES)
    return [(code, agent, turn, bool(is_open)) for code, agent, turn, is_open in rows]


async def turn_with_runs(database: Database, turn_id: int, *, steps: bool) -> Turn | None:
    """Return a turn with only the starts and ends of its calls, and optionally of their steps."""
    kinds = "'Started', 'Ended'" + ", 'StepStarted', 'StepEnded'" * steps
    query = f"SELECT kind, body FROM entries WHERE turn = ? AND kind IN ({kinds}) ORDER BY position"
    entries = [(kind, body) for kind, body in await database.query(query, turn_id)]
    for (opening,) in await database.query("SELECT opening FROM turns WHERE id = ?", turn_id):
        with suppress(ValueError, KeyError, TypeError):
            return codec.decode_turn(turn_id, opening, entries)
    return None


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

"""Deletes the rows that guard against doing something twice, once another guard has taken over.

- A turn's row keeps its trigger out. When it goes, the agent's horizon moves past the time that it
  came in, and the inbox takes no message that was sent before the horizon.
- A claim, an approval code or another agent's question may matter to any turn of the fleet that
  is still open, so those are aged from the oldest open turn.
- A webhook's Idempotency-Key has no time of its own, so it counts for as long as its row is kept.
"""

from mxfleet.store import kv
from mxfleet.store.database import Connection, Database
from mxfleet.store.spending import day_of
from mxfleet.store.sql import for_each

SHORTEST_GUARD = 7 * 86400.0  # However short the retention is.
SHORTEST_SPENDING = 90 * 86400.0
CLOCK_SKEW = 300.0  # The time that a message was sent is worked out anew at each delivery.
AT_ONCE = 500  # Every agent waits for the one database, so a transaction stays short.

HORIZON = "retention/horizon"
CUTOFF = "retention/cutoff"  # Tells the crypto store how far it may prune.


def horizon(db: Connection, agent: str, now: float) -> float | None:
    """The time before which a message may have had a turn that is no longer known."""
    note = kv.get_many(db, agent, [HORIZON]).get(HORIZON)
    # One that lies ahead comes from a wrong clock, and would leave the agent deaf.
    return float(note) if note and float(note) < now else None


async def prune(database: Database, agent: str, now: float, keep: float) -> None:
    """Delete what is over `keep` seconds old. A turn goes only after `history.erase` emptied it."""
    keep = max(keep, SHORTEST_GUARD)
    oldest = "SELECT min(received_at) FROM turns WHERE open = 1"
    (waiting_since,) = await database.read(lambda db: db.execute(oldest).fetchone())
    own = now - keep
    shared = own if waiting_since is None else min(own, waiting_since - keep)

    def turns(db: Connection) -> int:
        rows = db.execute(
            "SELECT id, received_at FROM turns WHERE agent = ? AND opening IS NULL AND open = 0"
            " AND received_at < ? AND (channel <> 'relay' OR received_at < ?)"
            " ORDER BY received_at LIMIT ?",
            (agent, own, shared, AT_ONCE),
        ).fetchall()
        if rows:
            ids, reached = [row[0] for row in rows], rows[-1][1] + CLOCK_SKEW
            for_each(db, "DELETE FROM entries WHERE turn IN ({})", (), ids)
            for_each(db, "DELETE FROM turns WHERE id IN ({})", (), ids)
            kv.apply(db, agent, {HORIZON: repr(max(reached, horizon(db, agent, now) or 0))})
        return len(rows)

    def claims_and_codes(db: Connection) -> int:
        return sum(
            db.execute(
                f"DELETE FROM {table} WHERE {key} IN"
                f" (SELECT {key} FROM {table} WHERE agent = ? AND received_at < ? LIMIT ?)",
                (agent, shared, AT_ONCE),
            ).rowcount
            for table, key in (("claims", "hash"), ("approval_codes", "code"))
        )

    def rest(db: Connection) -> None:
        day = day_of(max(0, now - max(keep, SHORTEST_SPENDING)))
        db.execute("DELETE FROM spending WHERE agent = ? AND day < ?", (agent, day))
        kv.apply(db, agent, {CUTOFF: repr(own)})

    for batch in (turns, claims_and_codes):
        while await database.write(batch) >= AT_ONCE:
            pass
    await database.write(rest)

"""A conversation's past, read from the journal, and the retention that erases it."""

from collections.abc import Iterator

from mxfleet.core.actions import Reset
from mxfleet.core.journal import Summarised, Turn
from mxfleet.store import codec, inbox
from mxfleet.store.database import Connection, Database
from mxfleet.store.sql import for_each

MOST_TURNS = 1000
PAGE = 100  # A summary or a `!reset` usually ends the reading long before `MOST_TURNS`.
ERASED_AT_ONCE = 500  # Every agent waits for the one database, so a transaction stays short.


async def before(
    database: Database, agent: str, turn: Turn
) -> tuple[Summarised | None, list[Turn]]:
    """The latest summary and the turns that it does not cover, back to the last `!reset`."""
    query = (
        "SELECT id, opening FROM turns WHERE agent = ? AND room = ? AND thread = ?"
        " AND remembered = 1 AND id < ? ORDER BY id DESC LIMIT ?"
    )
    where = (agent, turn.conversation.room, inbox.thread_key(turn))

    def newest_first(db: Connection) -> Iterator[tuple[int, str]]:
        last = turn.id
        for read in range(0, MOST_TURNS, PAGE):
            rows = db.execute(query, (*where, last, min(PAGE, MOST_TURNS - read))).fetchall()
            yield from rows
            if len(rows) < PAGE:
                return
            last = rows[-1][0]

    def work(db: Connection) -> tuple[Summarised | None, list[Turn]]:
        summary, turns = _summary(turn), []
        for turn_id, opening in newest_first(db):
            if summary and turn_id <= summary.through:
                break
            earlier = inbox.load(db, turn_id, opening)
            if Reset() in earlier.plan:
                break
            summary = summary or _summary(earlier)
            turns.append(earlier)
        return summary, turns[::-1]

    return await database.read(work)


async def erase(database: Database, agent: str, older_than: float) -> None:
    """Erase the text of finished turns, and the summaries that were made from them."""

    def turns(db: Connection) -> int:
        old = db.execute(
            "SELECT id FROM turns WHERE agent = ? AND received_at < ?"
            " AND opening IS NOT NULL AND open = 0 ORDER BY received_at LIMIT ?",
            (agent, older_than, ERASED_AT_ONCE),
        ).fetchall()
        ids = [turn_id for (turn_id,) in old]
        for_each(db, "DELETE FROM entries WHERE turn IN ({})", (), ids)
        for_each(db, "UPDATE turns SET opening = NULL, remembered = 0 WHERE id IN ({})", (), ids)
        return len(old)

    def summaries(db: Connection) -> None:
        rows = db.execute(
            "SELECT turn, position, body FROM entries JOIN turns ON id = turn"
            " WHERE kind = 'Summarised' AND agent = ? AND open = 0",
            (agent,),
        ).fetchall()
        old = [row[:2] for row in rows if codec.decode("Summarised", row[2]).since < older_than]
        db.executemany("DELETE FROM entries WHERE turn = ? AND position = ?", old)

    while await database.write(turns) == ERASED_AT_ONCE:
        pass
    await database.write(summaries)


def _summary(turn: Turn) -> Summarised | None:
    return next(reversed(turn.every(Summarised)), None)

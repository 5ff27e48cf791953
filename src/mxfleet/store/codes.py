"""The codes that people type: for requests for approval, and for runs."""

import secrets

from mxfleet.core.values.journal import Turn
from mxfleet.store import inbox
from mxfleet.store.database import Connection, Database

LETTERS = "abcdefghjkmnpqrstuvwxyz"  # Without the letters that are easy to confuse.
DIGITS = "23456789"


class AlreadyResumed(Exception):
    """Another run has started from the same code. Nothing was stored."""


async def unused(database: Database) -> str:
    """Make a code that is not in use.

    Letters come before digits, so that a phone's keyboard switches only once and does not
    autocorrect it.
    """
    while True:
        code = "".join(map(secrets.choice, [LETTERS] * 3 + [DIGITS] * 3))
        if not await owner(database, code):
            return code


def add(db: Connection, agent: str, turn: Turn, code: str) -> None:
    """Store a code as belonging to this turn."""
    db.execute(
        "INSERT INTO approval_codes (code, agent, turn, received_at)"
        " VALUES (?, ?, ?, (SELECT received_at FROM turns WHERE id = ?))",
        (code, agent, turn.id, turn.id),
    )


def use_to_resume(db: Connection, code: str) -> None:
    """Mark a run as resumed. Raises `AlreadyResumed` if it was before."""
    query = "UPDATE approval_codes SET resumed = 1 WHERE code = ? AND resumed = 0"
    if not db.execute(query, (code,)).rowcount:
        raise AlreadyResumed


async def owner(database: Database, code: str) -> str | None:
    """Return the agent that issued a code, or None."""
    rows = await database.query("SELECT agent FROM approval_codes WHERE code = ?", code)
    return str(rows[0][0]) if rows else None


async def others_have_a_run(database: Database, agent: str, room: str) -> bool:
    """Return whether another agent has a run in progress in this room."""
    query = (
        "SELECT id, opening FROM turns WHERE open = 1 AND room = ? AND agent <> ?"
        " AND EXISTS (SELECT 1 FROM entries WHERE turn = id AND kind = 'StepStarted')"
    )

    def work(db: Connection) -> bool:
        return any(
            inbox.load(db, *row).open_runs for row in db.execute(query, (room, agent)).fetchall()
        )

    return await database.read(work)


async def find(database: Database, agent: str, code: str) -> tuple[Turn | None, bool]:
    """Return the agent's turn that has this code, and whether its run has been resumed."""
    query = (
        "SELECT id, opening, resumed FROM approval_codes JOIN turns ON id = turn"
        " WHERE code = ? AND turns.agent = ? AND opening IS NOT NULL"
    )

    def work(db: Connection) -> tuple[Turn | None, bool]:
        row = db.execute(query, (code, agent)).fetchone()
        return (inbox.load(db, row[0], row[1]), bool(row[2])) if row else (None, False)

    return await database.read(work)

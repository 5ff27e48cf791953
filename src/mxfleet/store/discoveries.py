"""Runs of file discovery, and what each of their stages put out."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from mxfleet.core.render.discovery import DiscoveryRun, Output, Stage, State
from mxfleet.store.codec import encode
from mxfleet.store.database import Connection, Database

MOST_RUNS = 200  # For each agent. Every run holds its repo's whole list of files.


async def hold(database: Database, run: DiscoveryRun, holder: str, now: float) -> None:
    """Store a new run, or take an old one over from whoever held it."""
    query = (
        "INSERT INTO discoveries VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
        " SET holder = excluded.holder, updated_at = excluded.updated_at, body = excluded.body"
    )
    row = (run.id, run.agent, run.conversation, _key(run.root), holder, now, encode(run))
    await database.write(lambda db: db.execute(query, row).rowcount)


def save(
    db: Connection, run: DiscoveryRun, holder: str, now: float, outputs: dict[Stage, Output]
) -> bool:
    """False, with nothing written, if the run is no longer this holder's."""
    query = "UPDATE discoveries SET updated_at = ?, body = ? WHERE id = ? AND holder = ?"
    if not db.execute(query, (now, encode(run), run.id, holder)).rowcount:
        return False
    for stage, output in outputs.items():
        db.execute(
            "INSERT INTO discovery_stages VALUES (?, ?, ?)"
            " ON CONFLICT (run, stage) DO UPDATE SET body = excluded.body",
            (run.id, stage.value, encode(output)),
        )
    return True


async def get(database: Database, run_id: str) -> DiscoveryRun | None:
    if not (run_id.isascii() and run_id.isalnum()):
        return None
    query = "SELECT body FROM discoveries WHERE id = ?"
    return next(iter(await _runs(database, query, run_id.lower())), None)


async def outputs(database: Database, run_id: str) -> dict[Stage, Output]:
    def read(db: Connection) -> dict[Stage, Output]:
        query = "SELECT stage, body FROM discovery_stages WHERE run = ?"
        rows = dict(db.execute(query, (run_id,)).fetchall())
        return {stage: _decode(Output, rows[stage]) for stage in Stage if stage in rows}

    return await database.read(read)


async def in_conversation(
    database: Database, agent: str, conversation: str, root: Path
) -> list[DiscoveryRun]:
    """The newest first."""
    query = (
        "SELECT body FROM discoveries WHERE agent = ? AND conversation = ? AND root = ?"
        " ORDER BY updated_at DESC"
    )
    return await _runs(database, query, agent, conversation, _key(str(root)))


async def latest(
    database: Database, agent: str, conversation: str, root: Path
) -> DiscoveryRun | None:
    """The conversation's last result for this repo."""
    runs = await in_conversation(database, agent, conversation, root)
    return next((run for run in runs if run.state is State.COMPLETED), None)


async def forget(database: Database, agent: str, conversation: str) -> None:
    query = "SELECT id FROM discoveries WHERE agent = ? AND conversation = ?"
    await database.write(
        lambda db: _delete(db, [row[0] for row in db.execute(query, (agent, conversation))])
    )


async def erase(database: Database, agent: str, before: float) -> None:
    """The runs that were last touched before then, and the oldest of too many."""
    query = "SELECT id, updated_at FROM discoveries WHERE agent = ? ORDER BY updated_at DESC"
    rows = await database.read(lambda db: db.execute(query, (agent,)).fetchall())
    if old := [run for n, (run, at) in enumerate(rows) if at < before or n >= MOST_RUNS]:
        await database.write(lambda db: _delete(db, old))


def _delete(db: Connection, run_ids: list[str]) -> None:
    for run_id in run_ids:
        db.execute("DELETE FROM discovery_stages WHERE run = ?", (run_id,))
        db.execute("DELETE FROM discoveries WHERE id = ?", (run_id,))


async def _runs(database: Database, query: str, *values: str) -> list[DiscoveryRun]:
    return await database.read(
        lambda db: [_decode(DiscoveryRun, row[0]) for row in db.execute(query, values).fetchall()]
    )


def _key(root: str) -> str:
    """A folder's name need not be UTF-8, which a column's text must be."""
    return json.dumps(root)


def _decode(kind: type, body: str) -> Any:
    return _reader(kind).validate_python(json.loads(body))


@cache
def _reader(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)

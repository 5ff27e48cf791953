"""Stores file discovery runs, and the output of each of their stages."""

import json
from pathlib import Path

from mxfleet.core.render.discovery import DiscoveryRun, Output, Stage, State
from mxfleet.store.codec import decode, encode
from mxfleet.store.database import Connection, Database
from mxfleet.store.sql import for_each

MAX_RUNS = 200  # For each agent. Every run includes its repo's whole file list.


async def hold(database: Database, run: DiscoveryRun, holder: str, now: float) -> None:
    """Store a new run, or take over an existing one from its previous holder."""
    query = (
        "INSERT INTO discoveries VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
        " SET holder = excluded.holder, updated_at = excluded.updated_at, body = excluded.body"
    )
    row = (run.id, run.agent, run.conversation, _key(run.root), holder, now, encode(run))
    await database.write(lambda db: db.execute(query, row).rowcount)


def save(
    db: Connection, run: DiscoveryRun, holder: str, now: float, outputs: dict[Stage, Output]
) -> bool:
    """Save the run and its outputs. Return False, and write nothing, if it has another holder."""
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
    """Return the run with this ID, or None."""
    if not (run_id.isascii() and run_id.isalnum()):
        return None
    query = "SELECT body FROM discoveries WHERE id = ?"
    return next(iter(await _runs(database, query, run_id.lower())), None)


async def outputs(database: Database, run_id: str) -> dict[Stage, Output]:
    """Return the stored output of each stage of a run, in stage order."""
    query = "SELECT stage, body FROM discovery_stages WHERE run = ?"
    rows = dict(await database.query(query, run_id))
    return {stage: decode(Output, rows[stage]) for stage in Stage if stage in rows}


async def in_conversation(
    database: Database, agent: str, conversation: str, root: Path
) -> list[DiscoveryRun]:
    """Return a conversation's runs for one repo, newest first."""
    query = (
        "SELECT body FROM discoveries WHERE agent = ? AND conversation = ? AND root = ?"
        " ORDER BY updated_at DESC"
    )
    return await _runs(database, query, agent, conversation, _key(str(root)))


async def latest(
    database: Database, agent: str, conversation: str, root: Path
) -> DiscoveryRun | None:
    """Return the conversation's latest completed run for this repo."""
    runs = await in_conversation(database, agent, conversation, root)
    return next((run for run in runs if run.state is State.COMPLETED), None)


async def forget(database: Database, agent: str, conversation: str) -> None:
    """Delete all of a conversation's runs."""
    query = "SELECT id FROM discoveries WHERE agent = ? AND conversation = ?"
    key = agent, conversation
    await database.write(lambda db: _delete(db, [run for (run,) in db.execute(query, key)]))


async def erase(database: Database, agent: str, before: float) -> None:
    """Delete the runs last updated before `before`, and the oldest beyond `MAX_RUNS`."""
    query = "SELECT id, updated_at FROM discoveries WHERE agent = ? ORDER BY updated_at DESC"
    rows = await database.query(query, agent)
    if old := [run for n, (run, at) in enumerate(rows) if at < before or n >= MAX_RUNS]:
        await database.write(lambda db: _delete(db, old))


def _delete(db: Connection, run_ids: list[str]) -> None:
    for_each(db, "DELETE FROM discovery_stages WHERE run IN ({})", (), run_ids)
    for_each(db, "DELETE FROM discoveries WHERE id IN ({})", (), run_ids)


async def _runs(database: Database, query: str, *values: str) -> list[DiscoveryRun]:
    return [decode(DiscoveryRun, body) for (body,) in await database.query(query, *values)]


def _key(root: str) -> str:
    """Escape a folder's name, because it may not be valid UTF-8 and a text column must be."""
    return json.dumps(root)

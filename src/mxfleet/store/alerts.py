"""Stores the alerts that an agent has posted, for `core/webhooks/alertmanager.py`."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial

from mxfleet.core.values.incident import Incident
from mxfleet.core.values.messages import Message
from mxfleet.core.webhooks import alertmanager
from mxfleet.core.webhooks.alertmanager import Posted
from mxfleet.core.webhooks.summaries import DIGEST
from mxfleet.store import codec, incidents, kv
from mxfleet.store.database import Connection, Database
from mxfleet.store.sql import for_each

NOTE = "alert/"
PAGE = 500
MAX_TITLES = 20


@dataclass(frozen=True)
class Memory:
    """A snapshot of the stored state of some alerts."""

    posted: Mapping[str, Posted]  # By `alerts.key`.
    # The triggers of firing alerts whose message could not be delivered.
    undelivered: frozenset[str]
    notes: Mapping[str, str]  # The raw values, to detect a change by another launcher.
    incidents: Mapping[str, Incident]  # Those of the firing alerts, by ID.


async def recall(database: Database, agent: str, keys: Collection[str]) -> Memory:
    """Read the state of these alerts. The cost does not depend on how many others exist."""
    query = (
        "SELECT trigger_id, body FROM turns JOIN entries ON turn = id"
        " WHERE kind = 'Said' AND agent = ? AND trigger_id IN ({})"
    )

    def work(db: Connection) -> Memory:
        kept = kv.get_many(db, agent, [NOTE + key for key in keys])
        pointed_to = {NOTE + key for note in kept.values() if (key := _posted(note).key)}
        kept |= kv.get_many(db, agent, list(pointed_to - kept.keys()))
        posted = {name.removeprefix(NOTE): _posted(note) for name, note in kept.items()}
        firing = list({each.trigger for each in posted.values() if each.firing and not each.key})
        said = {
            (trigger, codec.decode("Said", body))
            for trigger, body in for_each(db, query, (agent,), firing)
        }
        undelivered = frozenset(at for at, entry in said if entry.place == "0" and not entry.event)
        return Memory(posted, undelivered, kept, incidents.get_many(db, agent, firing))

    return await database.read(work)


async def waiting(database: Database, agent: str, room: str) -> tuple[int, tuple[str, ...]]:
    """Count the incidents that wait to be posted, and give the titles of those for this room."""
    query = (
        "SELECT turns.room, opening FROM turns WHERE agent = ? AND channel = 'matrix' AND open = 1"
        " AND EXISTS (SELECT 1 FROM incidents AS i WHERE i.agent = turns.agent"
        " AND i.id = trigger_id AND i.lookup NOT LIKE ?)"
        " AND NOT EXISTS (SELECT 1 FROM entries WHERE turn = turns.id AND kind = 'Said')"
    )

    def work(db: Connection) -> tuple[int, tuple[str, ...]]:
        rows = db.execute(query, (agent, f"{DIGEST}%")).fetchall()
        here = [opening for at, opening in rows if at == room][:MAX_TITLES]
        triggers = (codec.decode_turn(0, opening, []).trigger for opening in here)
        return len(rows), tuple(each.text for each in triggers if isinstance(each, Message))

    return await database.read(work)


def as_notes(changes: alertmanager.Changes) -> kv.Changes:
    """Convert changes to alerts into changes to notes."""
    return {NOTE + key: _note(new) if new else None for key, new in changes.items()}


async def forget_old(database: Database, agent: str, now: float) -> None:
    """Delete the alerts that have not been reported for a long time, a page at a time."""
    query = "SELECT name FROM notes WHERE agent = ? AND name > ? AND name < ? ORDER BY name LIMIT ?"

    def forget(names: list[str], db: Connection) -> None:
        kept = kv.get_many(db, agent, names)
        old = [name for name, note in kept.items() if alertmanager.is_old(_posted(note), now)]
        kv.apply(db, agent, dict.fromkeys(old))

    last = NOTE
    while names := [name for (name,) in await database.query(query, agent, last, f"{NOTE}~", PAGE)]:
        await database.write(partial(forget, names))
        last = names[-1]


async def firing_notes(database: Database, agent: str, now: float) -> dict[str, list[str]]:
    """Return the names of firing alerts' notes, by the trigger that announced them."""
    query = "SELECT name FROM notes WHERE agent = ? AND name > ? AND name < ? ORDER BY name LIMIT ?"

    def read(names: list[str], db: Connection) -> dict[str, Posted]:
        return {name: _posted(note) for name, note in kv.get_many(db, agent, names).items()}

    found: dict[str, list[str]] = {}
    last = NOTE
    while names := [name for (name,) in await database.query(query, agent, last, f"{NOTE}~", PAGE)]:
        for name, posted in (await database.read(partial(read, names))).items():
            if posted.firing and not alertmanager.is_old(posted, now):
                found.setdefault(posted.trigger, []).append(name)
        last = names[-1]
    return found


def _note(posted: Posted) -> str:
    short = {"trigger": posted.trigger, "firing": posted.firing, "at": posted.at}
    return json.dumps(vars(posted) if posted.key else short)


def _posted(note: str) -> Posted:
    return Posted(**json.loads(note))

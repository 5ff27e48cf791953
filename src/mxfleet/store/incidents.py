"""Stores incidents. The inbox saves each together with the turns that announce its change."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import structlog

from mxfleet.core.values.incident import Event, Incident
from mxfleet.core.values.journal import Said
from mxfleet.core.values.people import WEBHOOK
from mxfleet.store import codec
from mxfleet.store.database import Connection, Database
from mxfleet.store.kv import Outdated
from mxfleet.store.sql import for_each

OPEN = "state IN ('firing', 'acknowledged', 'silenced')"
RECENT_TURNS = 2000  # How far back in a room a reply may point.
COLUMNS = "body, id, lookup, room, state, opened_at, changed_at, due_at, version"

log = structlog.get_logger()


def _read(row: Sequence[Any]) -> Incident:
    """Decode `COLUMNS`. For a damaged body, the others give an incident that pages and resolves."""
    body, at, key, room, state, opened_at, changed_at, due_at, version = row
    try:
        incident: Incident = codec.decode(Incident, body)
    except (ValueError, TypeError) as error:  # The error's text could quote a label.
        log.error("an incident is damaged", incident=at, cause=type(error).__name__)
        hook = at.removeprefix(WEBHOOK).partition(":")[0]
        return Incident(
            *(at, hook, room, key, hook, hook, ()),
            events=(Event("fired", opened_at),),
            paging_since=opened_at,
            resolved_at=changed_at if state == "resolved" else None,
            due_at=due_at,
            version=version,
        )
    return incident


def save(db: Connection, agent: str, incident: Incident) -> None:
    """Store an incident, or raise `Outdated` if it has changed since it was read."""
    new = replace(incident, version=incident.version + 1)
    saved = db.execute(
        "INSERT INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (agent, id) DO UPDATE SET room = excluded.room, state = excluded.state,"
        " changed_at = excluded.changed_at, due_at = excluded.due_at, version = excluded.version,"
        " body = excluded.body WHERE incidents.version = excluded.version - 1",
        (
            *(agent, new.id, new.key, new.room, new.state, new.opened_at, new.events[-1].at),
            *(new.due_at, new.version, codec.encode(new)),
        ),
    )
    if not saved.rowcount:
        raise Outdated(incident.id)


def get_many(db: Connection, agent: str, ids: Sequence[str]) -> dict[str, Incident]:
    """Return those of these incidents that exist, by ID."""
    query = f"SELECT {COLUMNS} FROM incidents WHERE agent = ? AND id IN ({{}})"
    return {each.id: each for each in map(_read, for_each(db, query, (agent,), ids))}


class Incidents:
    """Finds one agent's incidents."""

    def __init__(self, database: Database, agent: str) -> None:
        self._database = database
        self._agent = agent

    async def get(self, incident_id: str) -> Incident | None:
        """Return the incident with this ID."""
        return next(iter(await self._where("id = ?", incident_id)), None)

    async def latest(self, keys: Sequence[str]) -> dict[str, Incident]:
        """Return the newest incident of each of these keys that has one."""
        query = (
            f"SELECT {COLUMNS} FROM incidents AS i WHERE agent = ? AND lookup IN ({{}})"
            " AND opened_at ="
            " (SELECT max(opened_at) FROM incidents WHERE agent = i.agent AND lookup = i.lookup)"
        )

        def work(db: Connection) -> dict[str, Incident]:
            rows = for_each(db, query, (self._agent,), keys)
            return {each.key: each for each in map(_read, rows)}

        return await self._database.read(work)

    async def due(self, now: float, limit: int) -> list[Incident]:
        """Return the incidents whose timer is due, the most overdue first."""
        return await self._where("due_at <= ? ORDER BY due_at LIMIT ?", now, limit)

    async def postpone(self, incident_id: str, until: float) -> None:
        """Leave an incident out of `due` until then, or until its next change."""
        query = "UPDATE incidents SET due_at = ? WHERE agent = ? AND id = ?"
        await self._database.write(lambda db: db.execute(query, (until, self._agent, incident_id)))

    async def is_answered(self, incident_id: str, paged_at: float) -> bool:
        """Whether it has ended, or has changed since that page and is acknowledged or silenced."""
        query = (
            "SELECT 1 FROM incidents WHERE agent = ? AND id = ?"
            " AND (state = 'resolved' OR (state <> 'firing' AND changed_at <> ?))"
        )
        return bool(await self._database.query(query, self._agent, incident_id, paged_at))

    async def open_in(self, room: str, limit: int) -> list[Incident]:
        """Return a room's open incidents, the newest first."""
        return await self._where(
            f"{OPEN} AND room = ? ORDER BY opened_at DESC LIMIT ?", room, limit
        )

    async def most_urgent_in(self, room: str, limit: int) -> list[Incident]:
        """Return a room's open incidents: first those that nobody has, and then the newest."""
        order = "state <> 'firing', state, opened_at DESC"
        return await self._where(f"{OPEN} AND room = ? ORDER BY {order} LIMIT ?", room, limit)

    async def last_resolved_in(self, room: str) -> Incident | None:
        """Return the room's incident that ended last."""
        last = "state = 'resolved' AND room = ? ORDER BY changed_at DESC LIMIT 1"
        return next(iter(await self._where(last, room)), None)

    async def count_open_in(self, room: str) -> int:
        """Count a room's open incidents."""
        query = f"SELECT count(*) FROM incidents WHERE agent = ? AND {OPEN} AND room = ?"
        return int((await self._database.query(query, self._agent, room))[0][0])

    async def count_others_open_in(self, room: str) -> int:
        """Count the open incidents that other agents have in a room."""
        query = f"SELECT count(*) FROM incidents WHERE agent <> ? AND {OPEN} AND room = ?"
        return int((await self._database.query(query, self._agent, room))[0][0])

    async def in_thread(self, room: str, thread: str) -> Incident | None:
        """Return the incident whose message is this event."""
        announcers = (
            "SELECT trigger_id FROM turns"
            " WHERE agent = ? AND room = ? AND thread = ? AND thread <> ''"
        )
        found = await self._where(f"id IN ({announcers})", self._agent, room, thread)
        return next(iter(found), None)

    async def replied_to(self, room: str, event: str) -> Incident | None:
        """Return the incident that has this event as its message, as a page, or in its thread."""
        if found := await self.in_thread(room, event):
            return found
        rows = await self._database.query(
            "SELECT thread, trigger_id, body FROM (SELECT id, thread, trigger_id FROM turns"
            " WHERE agent = ? AND room = ? ORDER BY id DESC LIMIT ?) AS recent"
            " JOIN entries ON turn = id WHERE kind = 'Said'",
            *(self._agent, room, RECENT_TURNS),
        )
        for thread, trigger, body in rows:
            if event in (trigger, codec.decode(Said, body).event):
                # A page or an edit has no thread after a room's upgrade. Its ID names the incident.
                own = await self._where("id = ? AND room = ?", trigger.rsplit(":", 2)[0], room)
                return own[0] if own else await self.in_thread(room, thread)
        return None

    async def _where(self, condition: str, *values: object) -> list[Incident]:
        query = f"SELECT {COLUMNS} FROM incidents WHERE agent = ? AND {condition}"

        def work(db: Connection) -> list[Incident]:
            rows = db.execute(query, (self._agent, *values)).fetchall()
            return [_read(row) for row in rows]

        return await self._database.read(work)

"""Marks state that was set back to a backup. What happened after that backup is not known."""

from mxfleet.store import kv
from mxfleet.store.database import Connection, Database
from mxfleet.store.kv import Notes

STALE_CHANNELS = "restore/channels"  # Until the agent's crypto store has been told.
_FLEET = ""  # No agent has this id.
_RESTORED_AT = "restore/at"
_SCHEDULE = "schedule/"


async def mark(database: Database, now: float) -> None:
    def work(db: Connection) -> None:
        for (agent,) in db.execute("SELECT DISTINCT agent FROM notes").fetchall():
            kv.apply(db, agent, {STALE_CHANNELS: "yes"})
        # A schedule would catch up on a run that may have taken place.
        query = "SELECT agent, name FROM notes WHERE substr(name, 1, ?) = ?"
        for agent, name in db.execute(query, (len(_SCHEDULE), _SCHEDULE)).fetchall():
            kv.apply(db, agent, {name: repr(now)})
        kv.apply(db, _FLEET, {_RESTORED_AT: repr(now)})

    await database.write(work)


async def restored_since(database: Database, moment: float) -> bool:
    restored_at = await Notes(database, _FLEET).get(_RESTORED_AT)
    return restored_at is not None and moment <= float(restored_at)

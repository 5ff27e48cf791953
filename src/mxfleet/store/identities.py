"""Each person's master key as the fleet first saw it. Only an operator can replace one."""

from dataclasses import dataclass

from mxfleet.store.database import Connection, Database


@dataclass(frozen=True)
class Pin:
    key: str
    seen: str  # The key that the person's homeserver last showed.


async def see(database: Database, person: str, key: str) -> Pin | None:
    """Note the key that a person has now, and pin it if it is their first."""
    pin = await find(database, person)
    if not key or (pin and pin.seen == key):
        return pin

    def work(db: Connection) -> Pin | None:
        db.execute(
            "INSERT INTO identities VALUES (?, ?, ?)"
            " ON CONFLICT (person) DO UPDATE SET seen_key = excluded.seen_key",
            (person, key, key),
        )
        return _find(db, person)

    return await database.write(work)


async def find(database: Database, person: str) -> Pin | None:
    return await database.read(lambda db: _find(db, person))


async def replace(database: Database, person: str, key: str) -> None:
    query = (
        "INSERT INTO identities VALUES (?, ?, ?)"
        " ON CONFLICT (person) DO UPDATE SET pinned_key = excluded.pinned_key"
    )
    await database.write(lambda db: db.execute(query, (person, key, key)))


def _find(db: Connection, person: str) -> Pin | None:
    query = "SELECT pinned_key, seen_key FROM identities WHERE person = ?"
    row = db.execute(query, (person,)).fetchone()
    return Pin(*row) if row else None

"""The fleet's audit log. Each row's hash covers its record and the hash before it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from mxfleet.core.audit import AuditRecord, link
from mxfleet.store import codec
from mxfleet.store.database import Connection, Database


@dataclass(frozen=True)
class Row:
    number: int
    record: AuditRecord | None  # None if it was damaged, which must not hide the others.
    hash: str


@dataclass(frozen=True)
class Chain:
    length: int
    head: str
    fault: str | None = None


def append(db: Connection, records: Sequence[AuditRecord]) -> None:
    if not records:
        return
    number, head = _head(db)
    for record in records:
        text = codec.encode(record)
        number, head = number + 1, link(head, text)
        db.execute("INSERT INTO audit VALUES (?, ?, ?)", (number, text, head))
    db.execute("UPDATE audit_head SET number = ?, hash = ?", (number, head))


async def after(database: Database, number: int, limit: int) -> list[Row]:
    query = "SELECT number, record, hash FROM audit WHERE number > ? ORDER BY number LIMIT ?"

    def work(db: Connection) -> list[Row]:
        rows = db.execute(query, (number, limit))
        return [Row(at, readable(text), mark) for at, text, mark in rows]

    return await database.read(work)


def readable(text: str) -> AuditRecord | None:
    with suppress(ValueError, TypeError):
        record: AuditRecord = codec.decode("AuditRecord", text)
        if datetime.fromisoformat(record.time).tzinfo:
            return record
    return None


async def length(database: Database) -> int:
    return (await database.read(_head))[0]


async def verify(database: Database, anchor: str = "") -> Chain:
    """`anchor` is a hash that was noted elsewhere, and must still be in the chain."""

    def work(db: Connection) -> Chain:
        count, head, anchored = 0, "", not anchor
        for number, text, stored in _all(db):
            if number != count + 1:
                return Chain(count, head, f"entry {count + 1} was removed")
            if link(head, text) != stored:
                return Chain(count, head, f"entry {number} was changed")
            count, head, anchored = number, stored, anchored or stored == anchor
        if _head(db) != (count, head):
            return Chain(count, head, f"entries were removed or added at the end, near {count}")
        return Chain(count, head, None if anchored else f"no entry has the hash {anchor}")

    return await database.read(work)


def _all(db: Connection) -> Iterator[tuple[int, str, str]]:
    """In pages, since PostgreSQL sends a whole result at once."""
    query, last = "SELECT * FROM audit WHERE number > ? ORDER BY number LIMIT 1000", -(2**63)
    while rows := db.execute(query, (last,)).fetchall():
        yield from rows
        last = rows[-1][0]


def _head(db: Connection) -> tuple[int, str]:
    number, head = db.execute("SELECT number, hash FROM audit_head").fetchone() or (-1, "")
    return number, head

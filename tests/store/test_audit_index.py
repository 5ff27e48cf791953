"""Searches of the audit log, and the upgrade from the format that had no index."""

from dataclasses import replace
from datetime import UTC, datetime
from itertools import product

import pytest

from mxfleet.core.policy.audit import AuditRecord, link
from mxfleet.core.policy.audit_report import Viewer
from mxfleet.store import audit, audit_index, codec, database, sql, sqlite
from mxfleet.store.audit_index import Filter
from mxfleet.store.postgres import schema


def moment(second):
    return datetime.fromtimestamp(1_900_000_000 + second, UTC)


def record(second=0, agent="ops", user="@ana:x", target="web1", room="!a", **more):
    time = moment(second).isoformat(timespec="milliseconds")
    made = AuditRecord(
        time, agent, "finished", user, target, "uptime", "ssh", "D", room, "$1", False
    )
    return replace(made, **more)


async def store(database, records):
    await database.write(lambda db: audit.append(db, records))


async def found(database, **wanted):
    return [r.number async for page in audit_index.search(database, Filter(**wanted)) for r in page]


async def test_every_mix_of_filters_finds_what_a_scan_would(database, monkeypatch):
    monkeypatch.setattr(audit_index, "PAGE", 5)
    odd = "\0'\ud800" + "é" * 5000
    # The times are out of order, as after a clock was set back.
    records = list(product([5, 1, 9, 3], ["ops", "db"], ["@ana:x", odd], ["web1", ""]))
    await store(database, [record(*each) for each in records])
    for agent, user, target, since, until in product(
        [None, "db", "nobody"], [None, odd], [None, ""], [None, 3], [None, 9]
    ):
        expected = [
            number
            for number, (at, *names) in enumerate(records, 1)
            if (since or 0) <= at < (until or 99)
            if all(a in (None, b) for a, b in zip((agent, user, target), names, strict=True))
        ]
        times = {"since": since and moment(since), "until": until and moment(until)}
        assert await found(database, agent=agent, user=user, target=target, **times) == expected


async def test_a_person_finds_their_entries_behind_any_number_of_others(database):
    own, elsewhere = record(1), record(2, room="!b")
    reachable = record(3, user="@bo:x", target="db1")
    hidden = [
        record(4, event="started"),
        record(4, agent="db"),
        record(4, user="@bo:x", target="db1", tool="write_file"),
    ]
    await store(database, [own, elsewhere, reachable, *hidden, *[record(user="@bo:x")] * 2500])
    ana = Viewer("ops", "@ana:x", frozenset(["db1"]), None)
    assert await audit_index.latest(database, ana, 10) == [own, elsewhere, reachable]
    assert await audit_index.latest(database, ana, 2) == [elsewhere, reachable]
    assert await audit_index.latest(database, replace(ana, room="!b"), 10) == [elsewhere]


@pytest.mark.parametrize(
    "tampering",
    [
        *(f"UPDATE audit_index SET {name} = 7" for name in audit_index.COLUMNS.split(", ")),
        "DELETE FROM audit_index WHERE number = 1",
        "INSERT INTO audit_index (number) VALUES (-1)",
    ],
)
async def test_verify_sees_a_changed_index_which_can_be_rebuilt(opening, tampering):
    async with opening() as opened:
        await store(opened, [record(), record(1)])
        await opened.write(lambda db: db.execute(tampering))
        assert "audit_index" in (await audit.verify(opened)).error
        await opened.write(lambda db: db.execute("DELETE FROM audit_index"))
    async with opening() as opened:
        assert (await audit.verify(opened)).error is None


async def test_a_database_of_format_4_is_indexed_and_keeps_its_chain(opening, monkeypatch):
    async def as_it_is(opened):
        return opened

    texts = [codec.encode(record()), "{", "[]", codec.encode(record(1, user="@bo:x"))] * 3
    rows, head = [], ""
    for number, text in enumerate(texts, 1):
        rows.append((number, text, head := link(head, text)))

    def fill(db):
        db.executemany("INSERT INTO audit VALUES (?, ?, ?)", rows)
        db.execute("UPDATE audit_head SET number = ?, hash = ?", (len(rows), head))
        db.execute(
            "INSERT INTO turns (agent, trigger_id, channel, room, thread, received_at, remembered)"
            " VALUES ('ops', '$1', 'matrix', '!a', '', 50, 0)"
        )
        db.execute("INSERT INTO claims VALUES ('hash', 'ops')")

    with monkeypatch.context() as patch:
        for module in (sqlite, schema):
            patch.setattr(module, "migrations", lambda: sql.migrations()[:4])
        patch.setattr(database, "_indexed", as_it_is)
        async with opening() as old:
            await old.write(fill)
    monkeypatch.setattr(audit_index, "PAGE", 1)
    async with opening() as new:
        assert await found(new, user="@bo:x") == [4, 8, 12, 2, 3, 6, 7, 10, 11]  # Then the damaged.
        assert await audit.verify(new) == audit.Chain(12, head)
        assert list(await new.read(lambda db: db.execute("SELECT * FROM audit ORDER BY 1"))) == rows
        claims = await new.read(lambda db: db.execute("SELECT * FROM claims"))
        assert list(claims) == [("hash", "ops", 50)]


async def test_one_hosts_entries_are_found_behind_any_number_of_others(database):
    reachable, gone = record(1, user="@bo:x", target="db1"), record(2, target="old1")
    hidden = record(3, user="@bo:x", target="old1")
    await store(database, [reachable, gone, hidden, *[record()] * 2500])
    ana = Viewer("ops", "@ana:x", frozenset(["db1", "web1"]), None, frozenset(["db1", "old1"]))
    assert await audit_index.latest(database, ana, 10) == [reachable, gone]

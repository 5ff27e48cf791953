import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from mxfleet.store.database import FILE_NAME, StoreError, open_database
from mxfleet.store.notes import Notes, apply


async def test_a_new_database_is_private_and_durable(tmp_path):
    async with open_database(tmp_path / "data") as database:
        await Notes(database, "ops").change({"cursor": "s1"})
        assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}
        for pragma, wanted in [("journal_mode", "wal"), ("synchronous", 2)]:
            asked = await database.read(lambda db, p=pragma: db.execute(f"PRAGMA {p}").fetchone())
            assert asked == (wanted,)
    async with open_database(tmp_path / "data") as database:
        assert await Notes(database, "ops").get("cursor") == "s1"


async def test_a_write_that_raises_leaves_nothing(tmp_path):
    def half(db):
        apply(db, "ops", {"half": "done"})
        raise ZeroDivisionError

    async with open_database(tmp_path) as database:
        with pytest.raises(ZeroDivisionError):
            await database.write(half)
        assert await Notes(database, "ops").under("") == {}


async def test_a_write_whose_caller_is_cancelled_is_whole(tmp_path):
    begun, cancelled = threading.Event(), threading.Event()

    def slow(db):
        apply(db, "ops", {"first": "1"})
        begun.set()
        cancelled.wait()
        apply(db, "ops", {"second": "2"})

    async with open_database(tmp_path) as database:
        writing = asyncio.create_task(database.write(slow))
        await asyncio.to_thread(begun.wait)
        writing.cancel()
        await asyncio.wait([writing])
        cancelled.set()
        assert await Notes(database, "ops").under("") == {"first": "1", "second": "2"}


async def test_a_full_database_refuses_a_write_whole_and_recovers(tmp_path):
    async with open_database(tmp_path) as database:
        notes, changes = Notes(database, "ops"), {"small": "1", "large": "x" * 100_000}
        await database.read(lambda db: db.execute("PRAGMA max_page_count = 1").fetchall())
        with pytest.raises(StoreError, match="full"):
            await notes.change(changes)
        assert await notes.under("") == {}
        await database.read(lambda db: db.execute("PRAGMA max_page_count = 100000").fetchall())
        await notes.change(changes)
        assert await notes.under("") == changes


async def test_a_newer_format_is_refused_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        db.execute("PRAGMA user_version = 999")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(StoreError, match=r"newer mxfleet \(format 999.*upgrade"):
        async with open_database(tmp_path):
            pass
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


async def test_another_kind_of_file_is_refused_untouched(tmp_path):
    (tmp_path / FILE_NAME).write_text("notes to self\n" * 100)
    with pytest.raises(StoreError, match="not a database"):
        async with open_database(tmp_path):
            pass
    assert (tmp_path / FILE_NAME).read_text() == "notes to self\n" * 100


@pytest.mark.parametrize("trial", range(10))
async def test_several_can_make_the_same_database_at_once(tmp_path, trial):
    async def use(name):
        async with open_database(tmp_path) as database:
            await Notes(database, "ops").change({name: "here"})

    await asyncio.gather(*map(use, "abcd"))
    async with open_database(tmp_path) as database:
        assert sorted(await Notes(database, "ops").under("")) == list("abcd")


async def test_notes_belong_to_one_agent_and_a_prefix_is_no_pattern(tmp_path):
    async with open_database(tmp_path) as database:
        ours, theirs = Notes(database, "ops"), Notes(database, "coder")
        await ours.change({"a_/1": "old", "ab/1": "x", "A_/1": "x", "a_/gone": "x"})
        await theirs.change({"a_/2": "x"})
        await ours.change({"a_/1": "new", "a_/gone": None})
        assert await ours.under("a_/") == {"a_/1": "new"}
        assert await theirs.get("a_/1") is None

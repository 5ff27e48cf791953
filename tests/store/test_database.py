"""What holds on both databases."""

import asyncio
import threading

import pytest
from kit.turns import message

from mxfleet.core.policy import audit as core_audit
from mxfleet.core.values.journal import Requested, Turn
from mxfleet.core.values.tool_calls import Approval, Job
from mxfleet.store import audit
from mxfleet.store.kv import KVStore, apply


async def test_a_write_that_raises_leaves_nothing(opening):
    def half(db):
        apply(db, "ops", {"half": "done"})
        raise ZeroDivisionError

    async with opening() as database:
        with pytest.raises(ZeroDivisionError):
            await database.write(half)
        assert await KVStore(database, "ops").under("") == {}


async def test_a_write_whose_caller_is_cancelled_is_whole(opening):
    begun, cancelled = threading.Event(), threading.Event()

    def slow(db):
        apply(db, "ops", {"first": "1"})
        begun.set()
        cancelled.wait()
        apply(db, "ops", {"second": "2"})

    async with opening() as database:
        writing = asyncio.create_task(database.write(slow))
        await asyncio.to_thread(begun.wait)
        writing.cancel()
        await asyncio.wait([writing])
        cancelled.set()
        assert await KVStore(database, "ops").under("") == {"first": "1", "second": "2"}


@pytest.mark.parametrize("trial", range(2))
async def test_several_can_make_the_same_database_at_once(opening, trial):
    async def use(name):
        async with opening() as database:
            await KVStore(database, "ops").change({name: "here"})

    await asyncio.gather(*map(use, "abcd"))
    async with opening() as database:
        assert sorted(await KVStore(database, "ops").under("")) == list("abcd")


async def test_notes_belong_to_one_agent_and_a_prefix_is_no_pattern(opening):
    async with opening() as database:
        ours, theirs = KVStore(database, "ops"), KVStore(database, "coder")
        await ours.change({"a_/1": "old", "ab/1": "x", "A_/1": "x", "a_/gone": "x"})
        await theirs.change({"a_/2": "x"})
        await ours.change({"a_/1": "new", "a_/gone": None})
        assert await ours.under("a_/") == {"a_/1": "new"}
        assert await theirs.get("a_/1") is None


async def test_any_text_and_number_comes_back_as_it_was(database):
    texts = ["a\0b", "\uffff0", "'; -- ? $1 %s \\", "É🙂", "", "Z", "a"]
    insert = "INSERT INTO spending VALUES (?, '?', '', ?, ?, 0)"
    await database.write(lambda db: db.executemany(insert, [(t, 2**40, 0.1) for t in texts]))
    query = "SELECT agent, day, tokens, usd FROM spending ORDER BY agent"
    rows = await database.read(lambda db: db.execute(query).fetchall())
    assert rows == [(text, "?", 2**40, 0.1) for text in sorted(texts)]
    query = "SELECT sum(tokens) FROM spending"
    (total,) = await database.read(lambda db: db.execute(query).fetchone())
    assert (type(total), total) == (int, len(texts) * 2**40)


async def test_writers_take_turns_so_the_audit_log_stays_one_chain(opening):
    request = Requested("0", "abc234", Job("ssh", "reboot"), Approval(), 600)
    records = core_audit.records("ops", Turn(message("hello"), ()), request, 0, str)

    async def write():
        async with opening() as database:
            await everyone_is_here.wait()
            for _ in range(20):
                await database.write(lambda db: audit.append(db, records * 17))

    everyone_is_here = asyncio.Barrier(3)
    await asyncio.gather(write(), write(), write())
    async with opening() as database:
        chain = await audit.verify(database)
    assert (chain.length, chain.error) == (3 * 20 * 17, None)


async def test_a_read_sees_one_moment(opening):
    begun, written = threading.Event(), threading.Event()

    def count_twice(db):
        first = db.execute("SELECT count(*) FROM notes").fetchone()
        begun.set()
        written.wait()
        return first, db.execute("SELECT count(*) FROM notes").fetchone()

    async with opening() as reader, opening() as writer:
        reading = asyncio.create_task(reader.read(count_twice))
        await asyncio.to_thread(begun.wait)
        try:
            await KVStore(writer, "ops").change({"new": "1"})
        finally:
            written.set()
        assert await reading == ((0,), (0,))


async def test_a_result_holds_no_cursor_so_it_can_be_read_on_the_loop(database):
    insert = "INSERT INTO identities VALUES (?, '', '')"
    assert await database.write(lambda db: db.executemany(insert, ["a", "b"])) is None
    changed = await database.write(lambda db: db.execute(insert, ["c"]))
    found = await database.read(lambda db: db.execute("SELECT person FROM identities ORDER BY 1"))
    assert vars(changed) == {"rows": [], "rowcount": 1}
    assert list(found) == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize("leak", [lambda db: db, lambda db: (db.execute(q) for q in ["SELECT 1"])])
async def test_a_transaction_that_returns_something_live_is_rolled_back(database, leak):
    def work(db):
        apply(db, "ops", {"half": "done"})
        return leak(db)

    with pytest.raises(TypeError, match="plain values"):
        await database.write(work)
    assert await KVStore(database, "ops").under("") == {}

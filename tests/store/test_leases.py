import asyncio
import threading
from contextlib import AsyncExitStack, closing

import psycopg
import pytest
from kit.postgres import query

from mxfleet.matrix.crypto.database import open_crypto_database
from mxfleet.store import leases
from mxfleet.store.database import LeaseLost, StoreError, open_database
from mxfleet.store.kv import KVStore, apply
from mxfleet.store.postgres.schema import BEGIN_WRITE

TRACK = "INSERT INTO crypto_tracked_user VALUES ($1)"
TRACKED = "SELECT user_id FROM crypto_tracked_user"


@pytest.fixture
async def launcher(tmp_path, postgres, monkeypatch):
    """Makes a launcher's leases. They last for as long as a test needs."""
    monkeypatch.setattr(leases, "LEASE_DURATION", 600.0)
    async with AsyncExitStack() as stack:

        async def make():
            database = await stack.enter_async_context(open_database(tmp_path, postgres))
            made = await stack.enter_async_context(leases.Leases(database))
            await made.renew(["ops", "coder"])
            return made

        yield make


def run_out(postgres, held):
    """On the server only, as if the launcher's own clock had stood still."""
    query(postgres.url, f"UPDATE mxfleet.launchers SET expires_at = 0 WHERE id = '{held.id}'")


async def test_each_agent_gets_one_owner_however_many_ask(launcher):
    agents, everyone = [f"agent{n}" for n in range(200)], [await launcher() for _ in range(3)]
    taken = await asyncio.gather(*(each.take(agents) for each in everyone))
    owners = [
        (lease.agent, by.id) for by, got in zip(everyone, taken, strict=True) for lease in got
    ]
    assert sorted(agent for agent, _ in owners) == sorted(agents)
    standing = await everyone[0].renew([])
    assert standing.owners == dict(owners)
    assert standing.launchers[everyone[1].id] == {"ops", "coder"}


async def test_what_is_released_or_left_is_free_at_once(launcher, tmp_path, postgres):
    other = await launcher()
    async with open_database(tmp_path, postgres) as database:
        async with leases.Leases(database) as first:
            await first.renew([])
            coder, ops = await first.take(["coder", "ops"])
            await first.release(ops)
            assert [lease.agent for lease in await other.take(["ops", "coder"])] == ["ops"]
        assert (await leases.cluster_state(database)).owners == {"ops": other.id}
        assert await other.take(["coder"])
        for lease in (ops, coder):
            with pytest.raises(LeaseLost):
                await KVStore(lease.database, lease.agent).change({"late": "1"})


@pytest.mark.parametrize("write", ["note", "crypto statement", "crypto transaction"])
async def test_an_owner_that_does_not_know_it_was_replaced_commits_nothing(
    launcher, postgres, tmp_path, write
):
    first, second = await launcher(), await launcher()
    (old,) = await first.take(["ops"])
    notes = KVStore(old.database, "ops")
    async with open_crypto_database(tmp_path, notes) as crypto:
        await crypto.execute(TRACK, "early")
        run_out(postgres, first)
        (new,) = await second.take(["ops"])
        with pytest.raises(LeaseLost, match="another launcher has taken it"):
            if write == "note":
                await notes.change({"late": "1"})
            elif write == "crypto statement":
                await crypto.execute(TRACK, "late")
            else:
                async with crypto.acquire() as db, db.transaction():
                    await db.execute(TRACK, "late")
    await old.lost.wait()
    notes = KVStore(new.database, "ops")
    async with open_crypto_database(tmp_path, notes) as crypto:
        assert [row[0] for row in await crypto.fetch(TRACKED)] == ["early"]
    assert await notes.under("") == {}


async def test_no_agent_is_taken_in_the_middle_of_a_write(launcher, postgres):
    begun, tried = threading.Event(), threading.Event()

    def slow(db):
        db.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        apply(db, "ops", {"last": "1"})
        begun.set()
        tried.wait()

    first, second = await launcher(), await launcher()
    _, ops = await first.take(["coder", "ops"])
    writing = asyncio.create_task(ops.database.write(slow))
    await asyncio.to_thread(begun.wait)
    try:
        run_out(postgres, first)
        assert [lease.agent for lease in await second.take(["ops", "coder"])] == ["coder"]
    finally:
        tried.set()
    await writing
    (new,) = await second.take(["ops"])
    assert await KVStore(new.database, "ops").get("last") == "1"


async def test_a_writer_that_freezes_in_the_middle_of_a_message_is_cut_off(
    launcher, postgres, monkeypatch
):
    held = await launcher()
    (lease,) = await held.take(["ops"])
    with closing(psycopg.connect(postgres.url, application_name="mxfleet")) as frozen:
        frozen.pgconn.exec_(BEGIN_WRITE.encode())
        frozen.pgconn.send_query(b"SELECT repeat('x', 1000) FROM generate_series(1, 100000)")
        writing = asyncio.create_task(KVStore(lease.database, "ops").change({"after": "1"}))
        monkeypatch.setattr(leases, "STUCK_AFTER", 0.2)
        while not (await asyncio.wait([writing], timeout=0.1))[0]:
            await held.renew([])
        await writing
    assert await KVStore(lease.database, "ops").get("after") == "1"


async def test_a_lease_that_is_not_renewed_ends_for_good_and_can_be_taken_anew(
    launcher, monkeypatch
):
    held = await launcher()
    (old,) = await held.take(["ops"])
    with monkeypatch.context() as brief:
        brief.setattr(leases, "LEASE_DURATION", 1.0)
        await held.renew([])
    await old.lost.wait()
    assert await held.take(["ops"]) == []
    assert (await held.renew([])).owners == {}
    (new,) = await held.take(["ops"])
    await KVStore(new.database, "ops").change({"new": "1"})
    with pytest.raises(LeaseLost, match="not renewed in time"):
        old.database.check()


async def test_an_owner_that_freezes_during_a_write_does_not_act_on_it(launcher):
    (lease,) = await (await launcher()).take(["ops"])
    with pytest.raises(LeaseLost):
        await lease.database.write(lambda db: setattr(lease.database.fence, "until", 0))


async def test_a_commit_without_an_answer_is_not_tried_again(launcher, postgres):
    def cut_off(db):
        (pid,) = db.execute("SELECT pg_backend_pid()").fetchone()
        query(postgres.url, f"SELECT pg_terminate_backend({pid}, 10000)")

    (lease,) = await (await launcher()).take(["ops"])
    with pytest.raises(StoreError):
        await lease.database.write(cut_off)
    with pytest.raises(LeaseLost, match="did not say whether"):
        await KVStore(lease.database, "ops").change({"again": "1"})


async def test_a_crypto_write_that_was_cut_off_ends_the_lease(launcher, tmp_path):
    (lease,) = await (await launcher()).take(["ops"])
    async with open_crypto_database(tmp_path, KVStore(lease.database, "ops")) as crypto:
        with pytest.raises(StoreError, match="terminating"):
            await crypto.execute("SELECT pg_terminate_backend(pg_backend_pid())")
    with pytest.raises(LeaseLost):
        lease.database.check()


async def test_agents_have_crypto_tables_of_their_own_on_a_few_connections(
    launcher, postgres, tmp_path
):
    async def use(lease):
        async with open_crypto_database(tmp_path, KVStore(lease.database, lease.agent)) as crypto:
            await crypto.execute(TRACK, lease.agent)
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(None) as limit, crypto.acquire() as db, db.transaction():
                    await db.execute(TRACK, "cancelled")
                    limit.reschedule(0)
                    await asyncio.Event().wait()
            return [row["user_id"] for row in await crypto.fetch(TRACKED)]

    alike = ["ops", "Ops", "a-b", "a_b", "x" * 63 + "1", "x" * 63 + "2"]
    taken = await (await launcher()).take([*alike, *"123456"])
    assert await asyncio.gather(*map(use, taken)) == [[lease.agent] for lease in taken]
    count = "SELECT count(*) FROM pg_stat_activity WHERE usename = user AND pid <> pg_backend_pid()"
    assert query(postgres.url, count) == [(6,)]

import pytest
from kit.postgres import query
from kit.turns import message

from mxfleet.core.policy import audit as core_audit
from mxfleet.core.values.actions import Consult
from mxfleet.core.values.journal import Requested, Spent, Turn
from mxfleet.core.values.llm import Usage
from mxfleet.core.values.tool_calls import Approval, Job
from mxfleet.fleet.admin.migrate import Moved, move
from mxfleet.matrix.crypto.database import open_crypto_database
from mxfleet.store import audit, control_requests, identities, journal
from mxfleet.store.database import StoreError, open_database
from mxfleet.store.inbox import Inbox
from mxfleet.store.kv import KVStore
from mxfleet.store.postgres.link import Link

ACCOUNT = ("@ops:x/DEVICE", "DEVICE", True, "", b"\0pickle")


async def add_turn(database):
    (turn,) = await Inbox(database, "ops", "matrix").add(
        [Turn(message("tab\t \\N \0 é"), (Consult("hi"),))], {"session": "syt_token"}, 1.25
    )
    return turn


@pytest.fixture
async def data(tmp_path):
    request = Requested("0", "abc234", Job("ssh", "reboot"), Approval(), 600)
    async with open_database(tmp_path) as database:
        turn, entries = await add_turn(database), [Spent("0.1", Usage(10, 5, 0.1), 0), request]
        records = core_audit.records("ops", turn, request, 0, str)
        await journal.append(database, "ops", [journal.Addition(turn, entries, records)])
        await identities.see(database, "@ana:x", "key\0")
        await control_requests.make(database, "stop", ["coder"])
    async with open_crypto_database(tmp_path / "agents/ops") as crypto:
        await crypto.execute("INSERT INTO crypto_account VALUES ($1, $2, $3, $4, $5)", *ACCOUNT)
    return tmp_path


async def contents(database, tables):
    return await database.read(
        lambda db: {name: sorted(db.execute(f"SELECT * FROM {name}")) for name in tables}
    )


async def test_everything_moves_and_goes_on_from_there(data, postgres, postgres_server):
    listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
    async with open_database(data) as database:
        tables = {name for (name,) in await database.read(lambda db: list(db.execute(listing)))}
        tables -= {"notes", "sqlite_sequence"}
        before = await contents(database, tables)
    with pytest.raises(StoreError, match="mxfleet migrate"):
        async with open_database(data, postgres):
            pass

    assert await move(data, postgres) == Moved(turns=1, audit_entries=1, crypto_stores=1)
    assert "syt_token" not in postgres_server.dump(postgres.url)
    async with open_database(data, postgres) as database:
        assert await contents(database, tables) == before
        assert await KVStore(database, "ops").under("") == {"session": "syt_token"}
        assert (await audit.verify(database)).error is None
        assert (await add_turn(database)).id == 2
        async with open_crypto_database(data, KVStore(database, "ops")) as crypto:
            row = await crypto.fetchrow("SELECT * FROM crypto_account")
            assert tuple(row[at] for at in range(5)) == ACCOUNT
    with pytest.raises(StoreError, match="has moved to PostgreSQL"):
        async with open_database(data):
            pass


async def test_a_database_in_use_is_left_as_it_is(data, postgres, postgres_server):
    async with open_database(data / "elsewhere", postgres) as database:
        await identities.see(database, "@bo:x", "key")
    before = postgres_server.dump(postgres.url)
    with pytest.raises(StoreError, match="already holds a fleet"):
        await move(data, postgres)
    assert postgres_server.dump(postgres.url) == before and (data / "fleet.db").exists()


async def test_a_move_that_is_refused_or_cut_off_can_be_run_again(data, postgres, monkeypatch):
    def cut_off(link, table, *more, copy=Link.copy):
        if table == "audit":
            link.execute("SELECT pg_terminate_backend(pg_backend_pid())")
        copy(link, table, *more)

    async with open_database(data):
        with pytest.raises(StoreError, match="open in another process"):
            await move(data, postgres)
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="terminating"):
        patch.setattr(Link, "copy", cut_off)
        await move(data, postgres)
    assert query(postgres.url, "SELECT count(*) FROM mxfleet.turns") == [(0,)]
    assert await move(data, postgres) == Moved(turns=1, audit_entries=1, crypto_stores=1)

import asyncio
import threading
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit.postgres import SECRET, query, run_postgres
from kit.programs import free_port

from mxfleet.core.values.database import Postgres
from mxfleet.store.database import StoreError, Unreachable, open_database
from mxfleet.store.kv import KVStore, apply
from mxfleet.store.leases import Leases
from mxfleet.store.postgres import dialect, link, schema
from mxfleet.store.postgres.server import open_server


async def open_once(data, postgres):
    async with open_database(data, postgres):
        pass


async def test_secrets_are_stored_encrypted_and_nothing_is_kept_on_disk(
    tmp_path, postgres, postgres_server
):
    async with open_database(tmp_path / "data", postgres) as database:
        await KVStore(database, "ops").change({"session": "syt_token"})
    dump = postgres_server.dump(postgres.url)
    assert "session" in dump and "syt_token" not in dump and SECRET not in dump
    assert not list(tmp_path.iterdir())
    async with open_database(tmp_path, postgres) as database:
        assert await KVStore(database, "ops").get("session") == "syt_token"
        query(postgres.url, "UPDATE mxfleet.notes SET agent = 'thief'")
        with pytest.raises(StoreError, match="damaged or changed"):
            await KVStore(database, "thief").get("session")


async def test_a_wrong_secret_changes_nothing_not_even_the_format(
    tmp_path, postgres, postgres_server, monkeypatch
):
    scripts = schema.migrations()
    with monkeypatch.context() as older:
        older.setattr(schema, "migrations", lambda: scripts[:1])
        async with open_server(postgres):
            pass
    before = postgres_server.dump(postgres.url)
    with pytest.raises(StoreError, match="MXFLEET_SECRET is not the one"):
        await open_once(tmp_path, replace(postgres, secret="another"))
    assert postgres_server.dump(postgres.url) == before
    await open_once(tmp_path, postgres)
    assert query(postgres.url, "SELECT version FROM mxfleet.format") == [(len(scripts),)]


async def test_the_format_changes_only_when_no_launcher_runs(tmp_path, postgres, monkeypatch):
    newer = [*schema.migrations(), ["CREATE TABLE later (id INTEGER)"]]
    async with open_database(tmp_path, postgres) as database, Leases(database) as leases:
        await leases.renew([])
        monkeypatch.setattr(schema, "migrations", lambda: newer)
        with pytest.raises(StoreError, match="stop them all"):
            await open_once(tmp_path, postgres)
    await open_once(tmp_path, postgres)
    monkeypatch.undo()
    with pytest.raises(StoreError, match=r"newer mxfleet.*untouched"):
        await open_once(tmp_path, postgres)


async def test_a_database_that_cannot_serve_is_explained(tmp_path, postgres_server):
    latin = postgres_server.new_database("ENCODING LATIN1 TEMPLATE template0")
    at = f"127.0.0.1:{postgres_server.port}"
    for url, said in [
        (latin, "encoding is LATIN1"),
        (f"{latin.rpartition('/')[0]}/postgres", "make it the database's owner"),
        (f"postgresql://admin:hunter22@{at}/absent", '"absent" does not exist'),
        (f"postgresql://admin:hunter22@127.0.0.1:{free_port()}/x", "Connection refused"),
        (f"postgresql://admin:hunter22%zz@{at}/x", "as %25"),
        (f"postgresql://admin:hunter22@{at}/x?colour=red", "the names after"),
        (f"postgresql://admin:hunter22@{at}/x?connect_timeout=soon", "connect_timeout"),
    ]:
        with pytest.raises(StoreError, match=said) as raised:
            await open_once(tmp_path, Postgres(url, SECRET))
        assert "hunter22" not in str(raised.value) and "\n" not in str(raised.value)


async def test_a_server_that_demands_tls_and_a_password(tmp_path):
    with run_postgres() as server:
        plain = server.new_database()
        query(plain, "ALTER ROLE current_user PASSWORD 'hunter22 @/%'")
        checked = f"?sslmode=verify-full&sslrootcert={server.demand_tls_and_passwords()}"
        url = plain.replace("@", ":hunter22%20%40%2F%25@")
        async with open_database(tmp_path, Postgres(url + checked, SECRET)) as database:
            await KVStore(database, "ops").change({"over": "tls"})
            assert await KVStore(database, "ops").get("over") == "tls"
        for wrong, said in [
            (plain.replace("@", ":hunter22@") + checked, "password authentication failed"),
            (f"{url}?sslmode=disable", "no encryption"),
            (url.replace("127.0.0.1", "localhost") + checked, "does not match host name"),
        ]:
            with pytest.raises(StoreError, match=said) as raised:
                await open_once(tmp_path, Postgres(wrong, SECRET))
            assert "hunter22" not in str(raised.value)


async def test_it_comes_back_with_the_server(tmp_path, postgres, postgres_server, monkeypatch):
    monkeypatch.setattr(link, "RECONNECT_DELAY", 0)
    async with open_database(tmp_path, postgres) as busy, open_database(tmp_path, postgres) as idle:
        postgres_server.stop()
        try:
            with pytest.raises(Unreachable, match="cannot connect"):
                await KVStore(busy, "ops").change({"during": "1"})
        finally:
            postgres_server.start()
        await KVStore(busy, "ops").change({"after": "1"})
        assert await KVStore(idle, "ops").under("") == {"after": "1"}


async def test_a_server_that_says_nothing_is_not_waited_for(postgres, postgres_server):
    brief = link.Link(postgres.url, query_timeout=1)
    await brief.run(lambda: brief.first("SELECT 1"))
    with postgres_server.frozen(), pytest.raises(Unreachable, match="does not answer"):
        await brief.run(lambda: brief.first("SELECT 1"))
    assert await brief.run(lambda: brief.first("SELECT 1").fetchone()) == (1,)
    brief.close()


async def test_a_writer_that_freezes_is_undone_and_lets_the_others_on(tmp_path, postgres):
    begun, thawed = threading.Event(), threading.Event()

    def freezing(db):
        apply(db, "ops", {"frozen": "1"})
        begun.set()
        thawed.wait()

    async with open_database(tmp_path, postgres) as one, open_database(tmp_path, postgres) as two:
        writing = asyncio.create_task(one.write(freezing))
        await asyncio.to_thread(begun.wait)
        try:
            await KVStore(two, "ops").change({"other": "1"})
        finally:
            thawed.set()
        with pytest.raises(Unreachable):
            await writing
        assert await KVStore(one, "ops").under("") == {"other": "1"}


@given(st.text("\0\uffff01a"))
def test_escaping_hides_nul_and_loses_nothing(text):
    assert "\0" not in dialect.escaped(text) and dialect.unescaped(dialect.escaped(text)) == text


def test_quotes_and_comments_are_not_translated():
    assert dialect.query("? '?''?' \"?\" -- it's ?\n?") == "$1 '?''?' \"?\" -- it's ?\n$2"
    assert dialect.definition("REALM REAL DEFAULT 'REAL' -- REAL") == (
        "REALM DOUBLE PRECISION DEFAULT 'REAL' -- REAL"
    )

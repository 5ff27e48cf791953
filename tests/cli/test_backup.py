import io
import json
import sqlite3
import tarfile
import threading
from contextlib import closing
from hashlib import sha256

import pytest
from kit.configs import MATRIX
from typer.testing import CliRunner

from mxfleet.cli.app import app
from mxfleet.fleet.admin.archive import MANIFEST


@pytest.fixture
def mxfleet(configs, monkeypatch):
    configs.write("agents/ops/config.yaml", MATRIX)
    monkeypatch.chdir(configs.folder)
    return lambda *words: CliRunner().invoke(app, words, catch_exceptions=False)


@pytest.fixture
def data(configs, mxfleet):
    assert mxfleet("backup", "state.tar").exit_code == 1
    mxfleet("audit")  # Makes the database.
    data = configs.folder / "data"
    sql(data, "INSERT INTO notes VALUES ('ops', 'schedule/x', '1.0')")
    (data / "agents/ops").mkdir(parents=True)
    sql(data, "CREATE TABLE keys (key)", "agents/ops/crypto.db")
    assert mxfleet("backup", "state.tar").exit_code == 0
    return data


def sql(data, query, file="fleet.db"):
    with closing(sqlite3.connect(data / file, isolation_level=None)) as db:
        return db.execute(query).fetchall()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def tar_of(files, **manifest):
    hashes = {name: sha256(content).hexdigest() for name, content in files.items()}
    manifest = {"format": 1, "made_at": "then", "sha256": hashes} | manifest
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in {MANIFEST: json.dumps(manifest).encode(), **files}.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def test_a_restore_keeps_what_it_replaces_and_skips_past_schedules(mxfleet, data):
    sql(data, "INSERT INTO identities VALUES ('@ana:example.org', 'key', 'key')")
    assert mxfleet("restore", "state.tar", "--force").exit_code == 0
    assert sql(data, "SELECT * FROM identities") == []
    assert len(sql(next(data.glob("replaced-*")), "SELECT * FROM identities")) == 1
    assert float(sql(data, "SELECT value FROM notes WHERE name = 'schedule/x'")[0][0]) > 1
    for path in (data.parent / "state.tar", data / "fleet.db", *(data / "agents").rglob("*")):
        assert path.stat().st_mode & 0o077 == 0


def test_an_empty_database_is_no_state(mxfleet, data):
    data.rename(data.with_name("lost"))
    mxfleet("audit")
    assert mxfleet("restore", "state.tar").exit_code == 0
    assert (data / "agents/ops/crypto.db").exists()


def test_a_bad_backup_is_refused_and_changes_nothing(mxfleet, data):
    good, database = (data.parent / "state.tar").read_bytes(), (data / "fleet.db").read_bytes()
    newer = database[:60] + (999).to_bytes(4) + database[64:]
    before = contents(data)
    for content, why in [
        (b"", "damaged"),
        (good[: len(good) // 2], "damaged"),
        (good.replace(b"schedule/x", b"schedule/y"), "damaged"),
        (tar_of({"fleet.db": database, "../stray": b"x"}), "damaged"),
        (tar_of({"fleet.db": database}, sha256=7), "damaged"),
        (tar_of({"fleet.db": b"no database" * 100}), "not a database"),
        (tar_of({"fleet.db": database}, format=2), "newer mxfleet"),
        (tar_of({"fleet.db": newer}), "newer mxfleet"),
    ]:
        (data.parent / "bad.tar").write_bytes(content)
        refused = mxfleet("restore", "bad.tar", "--force")
        assert refused.exit_code == 1 and why in refused.stderr
        assert contents(data) == before


def test_a_newer_database_is_refused_untouched(mxfleet, data):
    sql(data, "PRAGMA user_version = 999")
    before = contents(data)
    refused = mxfleet("restore", "--mark-only")
    assert refused.exit_code == 1 and "newer mxfleet" in refused.stderr
    assert contents(data) == before


def test_a_backup_replaces_only_a_backup_and_only_with_valid_state(mxfleet, data):
    assert mxfleet("backup", "state.tar").exit_code == 0
    (data / "agents/ops/crypto.db").write_bytes(b"no database" * 100)
    before = contents(data.parent)
    for name, why in [
        ("state.tar", "crypto.db"),
        ("data/fleet.db", "is not a backup"),
        ("a/b", "folder"),
    ]:
        refused = mxfleet("backup", name)
        assert refused.exit_code == 1 and why in refused.stderr
    assert contents(data.parent) == before


def test_a_backup_holds_whole_transactions_of_a_busy_database(mxfleet, data):
    done, begun = threading.Event(), threading.Event()

    def write():
        with closing(sqlite3.connect(data / "fleet.db")) as db:
            while not done.wait(0.001):
                with db:
                    db.execute("INSERT INTO audit (record, hash) VALUES (zeroblob(5000), '')")
                    db.execute("UPDATE audit_head SET number = number + 1")
                begun.set()

    writer = threading.Thread(target=write)
    writer.start()
    try:
        assert begun.wait(30)
        assert mxfleet("backup", "state.tar").exit_code == 0
    finally:
        done.set()
        writer.join()
    assert mxfleet("restore", "state.tar", "--force").exit_code == 0
    assert (
        sql(data, "SELECT count(*) FROM audit")
        == sql(data, "SELECT number FROM audit_head")
        != [(0,)]
    )

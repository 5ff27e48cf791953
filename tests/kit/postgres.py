"""A real PostgreSQL server on loopback, with its default limits."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from kit.processes import send_signal
from kit.programs import free_port, missing, need

SECRET = "what every machine of the fleet knows"


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return (debian[-1] if debian else Path(need("initdb")).resolve()).parent


class PostgresServer:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self._programs, self._numbers = _programs(), itertools.count()
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "-A", "trust", "-U", "admin", "-E", "UTF8", "--locale=C", "--no-sync")

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off"
        self._run("pg_ctl", "-l", "log", "-o", options, "start")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "-m", mode, "stop")

    def demand_tls_and_passwords(self):
        """Enable TLS, and return the certificate, which is for 127.0.0.1."""
        self.stop()
        making = (
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=db -addext subjectAltName=IP:127.0.0.1"
        )
        command = [need("openssl"), *making.split(), "-keyout", "server.key", "-out", "server.crt"]
        data = self.folder / "db"
        subprocess.run(command, cwd=data, user=self._user, check=True, capture_output=True)
        (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        with (data / "postgresql.conf").open("a") as settings:
            settings.write("ssl = on\n")
        self.start()
        return data / "server.crt"

    @contextmanager
    def frozen(self):
        """Connections stay open, and nothing answers."""
        first = psutil.Process(int((self.folder / "db/postmaster.pid").read_text().split()[0]))
        first.suspend()
        processes = [first, *first.children()]
        try:
            send_signal(processes, signal.SIGSTOP)
            yield
        finally:
            send_signal(processes, signal.SIGCONT)

    def new_database(self, options=""):
        """Returns its URL, for a role that owns it and has no other rights."""
        name = f"fleet{next(self._numbers)}"
        admin = f"postgresql://admin@127.0.0.1:{self.port}/postgres"
        query(admin, f"CREATE ROLE {name} LOGIN")
        query(admin, f"CREATE DATABASE {name} OWNER {name} {options}")
        return f"postgresql://{name}@127.0.0.1:{self.port}/{name}"

    def dump(self, url):
        command = [self._programs / "pg_dump", "--no-owner", url]
        lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        # Newer versions put a random word into each dump.
        return "\n".join(line for line in lines.splitlines() if "restrict " not in line)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "db", *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )


def query(url, text):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(text)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def run_postgres():
    with tempfile.TemporaryDirectory() as folder:  # The server's user may not enter pytest's.
        server = PostgresServer(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop("immediate")


@pytest.fixture(scope="session")
def postgres_server():
    try:
        import psycopg  # noqa: F401
    except ImportError:
        missing("psycopg is not installed")
    with run_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def _reused_database(postgres_server):
    return postgres_server.new_database()


@pytest.fixture
def postgres_url(_reused_database):
    """An emptied database. That is much faster than creating and deleting a new one."""
    others = "FROM pg_stat_activity WHERE usename = user AND pid <> pg_backend_pid()"
    query(_reused_database, f"SELECT pg_terminate_backend(pid, 10000) {others}")
    query(_reused_database, "DROP OWNED BY current_user")
    return _reused_database


@pytest.fixture
def postgres(postgres_url):
    from mxfleet.core.values.database import Postgres

    return Postgres(postgres_url, SECRET)

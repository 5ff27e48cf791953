"""The SQL interface and the migrations that SQLite and PostgreSQL share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Protocol

from mxfleet.store.errors import StoreError

NOW = "extract(epoch FROM clock_timestamp())::float8"  # By PostgreSQL's clock, for leases.
BATCH = 250  # Rows or keys in one statement.


@dataclass(frozen=True)
class Rows:
    """A statement's whole result, as plain values. Read a large table in pages.

    Cursors are never returned. A cursor that is freed on another thread resets a statement that the
    store's thread may be running.
    """

    rows: list[Any]
    rowcount: int  # How many rows an INSERT, UPDATE or DELETE changed.

    def fetchone(self) -> Any:
        """The first row, or None."""
        return self.rows[0] if self.rows else None

    def fetchall(self) -> list[Any]:
        """Every row, each a tuple."""
        return self.rows

    def __iter__(self) -> Iterator[Any]:
        return iter(self.rows)


class Connection(Protocol):
    """What a transaction can do.

    Write SQL in SQLite's syntax, using only what PostgreSQL has too.
    """

    def execute(self, query: str, values: Sequence[Any] = ..., /) -> Rows:
        """Run a statement and return its whole result."""

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> None:
        """Run a statement once for each row."""

    def seal(self, secret: str, label: str) -> str:
        """Return the stored form of a secret. Reading it back requires the same label."""

    def unseal(self, stored: str, label: str) -> str:
        """Return the secret that `seal` stored."""


def for_each(db: Connection, query: str, values: Sequence[Any], keys: Sequence[Any]) -> list[Any]:
    """Run a query that ends in `IN ({})` over any number of keys, a batch at a time."""
    found = []
    for start in range(0, len(keys), BATCH):
        batch = keys[start : start + BATCH]
        found += db.execute(query.format(_marks(batch)), (*values, *batch)).fetchall()
    return found


def for_rows(db: Connection, query: str, rows: Sequence[Sequence[Any]]) -> list[Any]:
    """Run an INSERT with `VALUES {}` over any number of rows, without a round trip for each."""
    found = []
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        marks = ", ".join(f"({_marks(row)})" for row in batch)
        found += db.execute(query.format(marks), [each for row in batch for each in row]).fetchall()
    return found


def _marks(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))


def migrations() -> list[list[str]]:
    """Return each migration's statements, in order. A database's version is how many it has run."""
    scripts = sorted(files(__package__).joinpath("migrations").iterdir(), key=str)
    return [script.read_text().split(";\n") for script in scripts]


def refuse_newer(name: object, version: int, known: int) -> None:
    """Raise `StoreError` if a newer release wrote the database."""
    if version > known:
        raise StoreError(
            f"{name} was written by a newer mxfleet (format {version}; this one reads up to "
            f"{known}). It was left untouched: upgrade mxfleet."
        )

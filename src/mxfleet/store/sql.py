"""What a transaction may ask of either database, and the migrations that shape both."""

from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from typing import Any, Protocol

from mxfleet.store.errors import StoreError

NOW = "extract(epoch FROM clock_timestamp())::float8"  # By PostgreSQL's clock, for leases.


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...
    def close(self) -> None: ...
    def __iter__(self) -> Iterator[Any]: ...


class Connection(Protocol):
    """SQL is written as SQLite spells it, in the part of the language that PostgreSQL shares."""

    def execute(self, query: str, values: Sequence[Any] = ..., /) -> Rows: ...
    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> object: ...

    def seal(self, secret: str, label: str) -> str:
        """The form in which to store a secret. It opens under the same label only."""

    def unseal(self, stored: str, label: str) -> str: ...


def migrations() -> list[list[str]]:
    """The statements of each, in order. A database's format is the number that it has had."""
    scripts = sorted(files(__package__).joinpath("migrations").iterdir(), key=str)
    return [script.read_text().split(";\n") for script in scripts]


def refuse_newer(name: object, version: int, known: int) -> None:
    if version > known:
        raise StoreError(
            f"{name} was written by a newer mxfleet (format {version}; this one reads up to "
            f"{known}). It was left untouched: upgrade mxfleet."
        )

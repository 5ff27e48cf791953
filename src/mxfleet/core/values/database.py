"""Where a fleet keeps its state when that is not in SQLite."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Postgres:
    url: str = field(repr=False)
    secret: str = field(repr=False)  # MXFLEET_SECRET.

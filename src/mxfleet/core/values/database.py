"""The settings for keeping a fleet's state in PostgreSQL."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Postgres:
    """The URL of the database, and the fleet's secret."""

    url: str = field(repr=False)
    secret: str = field(repr=False)  # MXFLEET_SECRET.

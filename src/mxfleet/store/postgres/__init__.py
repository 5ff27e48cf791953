"""The fleet's database on a PostgreSQL server. Only a fleet that has one imports this."""

from mxfleet.store.errors import StoreError

try:
    import psycopg  # noqa: F401
except ImportError:
    raise StoreError(
        "`database` in fleet.yaml needs the PostgreSQL driver: pip install 'mxfleet[postgres]'"
    ) from None

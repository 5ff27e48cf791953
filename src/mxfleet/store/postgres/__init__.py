"""The fleet's database on PostgreSQL. It is imported only if the fleet uses PostgreSQL."""

from mxfleet.store.errors import StoreError

try:
    import psycopg  # noqa: F401
except ImportError:
    raise StoreError(
        "`database` in fleet.yaml needs the PostgreSQL driver: pip install 'mxfleet[postgres]'"
    ) from None

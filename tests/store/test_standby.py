import tempfile
from pathlib import Path

import pytest
from kit.postgres import PostgresServer

from mxfleet.store.errors import Unreachable


@pytest.fixture(scope="module")
def standby(postgres_server):
    """A real server in recovery, which accepts connections and refuses writes."""
    with tempfile.TemporaryDirectory() as folder:
        server = PostgresServer(Path(folder))
        (server.folder / "db/standby.signal").touch()
        server.start()
        yield server
        server.stop("immediate")


async def in_recovery(url):
    from mxfleet.store.postgres.link import Link

    link = Link(url)
    try:
        return await link.run(lambda: link.first("SELECT pg_is_in_recovery()").fetchone()[0])
    finally:
        link.close()


async def test_of_several_hosts_the_primary_is_used(postgres_server, standby):
    first, second = (f"127.0.0.1:{each.port}" for each in (standby, postgres_server))
    url = f"postgresql://admin@{first},{second}/postgres"
    assert not await in_recovery(url)
    assert await in_recovery(f"{url}?target_session_attrs=any")
    with pytest.raises(Unreachable, match="read-only"):
        await in_recovery(f"postgresql://admin@{first},{first}/postgres")

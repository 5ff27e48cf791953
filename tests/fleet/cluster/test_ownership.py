from kit.person import eventually

from mxfleet.fleet.cluster import ownership
from mxfleet.store.database import open_database


async def test_an_agent_that_its_launcher_never_takes_is_taken_by_another(
    postgres, tmp_path, monkeypatch
):
    monkeypatch.setattr(ownership, "UNCLAIMED_TIMEOUT", 0.2)
    offers, nobody = frozenset("ab"), frozenset()
    async with (
        open_database(tmp_path, postgres) as database,
        ownership.open_ownership(database) as idle,
        ownership.open_ownership(database) as keen,
    ):
        idle.share(offers, nobody, [])
        await eventually(lambda: keen.launchers[idle.name] == offers)
        assert len(keen.share(offers, nobody, [])) == 1
        await eventually(lambda: keen.share(offers, nobody, []) == offers)
        assert (await keen.take(sorted(offers))).keys() == offers
        assert keen.share(offers, nobody, []) == offers
        assert not await idle.take(sorted(offers))

"""What operators and launchers tell one another through either database."""

from mxfleet.store import control_requests, heartbeats, restores
from mxfleet.store.control_requests import ControlRequest
from mxfleet.store.heartbeats import AgentHeartbeat, LauncherHeartbeat
from mxfleet.store.kv import KVStore


async def test_wishes_come_in_order_and_a_repeated_one_moves_to_the_end(database):
    first = await control_requests.make(database, "stop", ["ops", "coder"])
    await control_requests.make(database, "start", ["ops"])
    await control_requests.make(database, "stop", ["ops"])
    assert await control_requests.after(database, first) == [
        ControlRequest("ops", "start", 2),
        ControlRequest("ops", "stop", 3),
    ]
    assert control_requests.held(await control_requests.after(database, 0)) == {"ops", "coder"}


async def test_a_launcher_that_was_taken_for_dead_reports_everything_again(database):
    own = LauncherHeartbeat("host", 1, 0.5, 1.5, 2**33, 0.0, 0, offers=[], problems=[], changes=[])
    before, agents = (
        dict.fromkeys("ab", AgentHeartbeat("starting")),
        {"a": AgentHeartbeat("running")},
    )
    await heartbeats.save(database, "one", own, before, None)
    await heartbeats.save(database, "one", own, agents, before)
    assert await heartbeats.read(database) == {"one": (own, agents)}
    await heartbeats.keep_only(database, ["two"])
    assert await heartbeats.read(database) == {}
    await heartbeats.save(database, "one", own, agents, agents)
    assert await heartbeats.read(database) == {"one": (own, agents)}


async def test_a_restore_is_marked_for_the_fleet_and_in_each_agent(database):
    notes = KVStore(database, "ops")
    await notes.change({"schedule/daily": "1.0"})
    await restores.mark(database, 9.0)
    assert await notes.under("") == {"schedule/daily": "9.0", restores.STALE_SESSIONS: "yes"}
    assert [await restores.restored_since(database, at) for at in (8, 10)] == [True, False]

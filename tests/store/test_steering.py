"""What operators and launchers tell one another through either database."""

from mxfleet.store import reports, restores, wishes
from mxfleet.store.notes import Notes
from mxfleet.store.reports import AgentReport, LauncherReport
from mxfleet.store.wishes import Wish


async def test_wishes_come_in_order_and_a_repeated_one_moves_to_the_end(database):
    first = await wishes.make(database, "stop", ["ops", "coder"])
    await wishes.make(database, "start", ["ops"])
    await wishes.make(database, "stop", ["ops"])
    assert await wishes.after(database, first) == [Wish("ops", "start", 2), Wish("ops", "stop", 3)]
    assert wishes.held(await wishes.after(database, 0)) == {"ops", "coder"}


async def test_a_launcher_that_was_taken_for_dead_reports_everything_again(database):
    own = LauncherReport("host", 1, 0.5, 1.5, 2**33, 0.0, 0, offers=[], problems=[])
    before, agents = dict.fromkeys("ab", AgentReport("starting")), {"a": AgentReport("running")}
    await reports.save(database, "one", own, before, None)
    await reports.save(database, "one", own, agents, before)
    assert await reports.read(database) == {"one": (own, agents)}
    await reports.keep_only(database, ["two"])
    assert await reports.read(database) == {}
    await reports.save(database, "one", own, agents, agents)
    assert await reports.read(database) == {"one": (own, agents)}


async def test_a_restore_is_marked_for_the_fleet_and_in_each_agent(database):
    notes = Notes(database, "ops")
    await notes.change({"schedule/daily": "1.0"})
    await restores.mark(database, 9.0)
    assert await notes.under("") == {"schedule/daily": "9.0", restores.STALE_CHANNELS: "yes"}
    assert [await restores.restored_since(database, at) for at in (8, 10)] == [True, False]

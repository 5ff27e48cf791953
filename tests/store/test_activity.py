from dataclasses import replace

from kit.turns import ANA, BO, message

from mxfleet.core.policy.audit import records
from mxfleet.core.policy.budget import Spending
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.journal import Requested, Said, Spent, Started, StepStarted, Turn, Voted
from mxfleet.core.values.llm import Usage
from mxfleet.core.values.people import Sender
from mxfleet.core.values.tool_calls import Approval, Job
from mxfleet.store import activity, audit, journal, spending
from mxfleet.store.inbox import Inbox

NOW = 1_900_000_000.5  # 40.5 s into a minute.
DAY = 86400


def requested(code):
    return Requested("0", code, Job("ssh", "reboot"), Approval(2, (BO,)), NOW)


async def add(database, *entries, agent="ops", channel="matrix", at=NOW, closes=False):
    (turn,) = await Inbox(database, agent, channel).add([Turn(message("hi"), ())], {}, at)
    turn = turn.after(*entries)
    await journal.append(database, agent, [journal.Addition(turn, entries, closes=closes)])
    return turn


async def test_only_open_turns_that_asked_in_a_room_are_listed(database):
    first = await add(database, Said("1", "$e"), requested("a"), Voted("0", Sender(BO), True, NOW))
    await add(database, Said("1", "$e"))
    await add(database, requested("b"), closes=True)
    await add(database, requested("c"), channel="terminal")
    damaged = await add(database, requested("d"))
    last = await add(database, requested("e"), agent="coder")
    query = "UPDATE entries SET body = '{' WHERE turn = ?"
    await database.write(lambda db: db.execute(query, (damaged.id,)))
    assert await activity.asking(database) == [("ops", first), ("coder", last)]


async def test_the_last_records_come_newest_first_and_a_damaged_one_keeps_its_place(database):
    (record,) = records("ops", Turn(message("hi"), ()), requested("a"), NOW, Mask())
    made = [replace(record, command=str(number)) for number in range(4)]
    await database.write(lambda db: audit.append(db, made))
    await database.write(lambda db: db.execute("UPDATE audit SET record = '[]' WHERE number = 3"))
    assert await activity.last_audited(database, 3) == [(4, made[3]), (3, None), (2, made[1])]


async def test_spend_is_summed_over_people_for_each_day(database):
    def spend(db):
        for days, person, usd in [(0, ANA, 1), (0, BO, None), (2, BO, 2), (3, BO, 9), (-1, BO, 9)]:
            spending.add(db, "ops", person, Spent("0", Usage(10, 5, usd=usd), NOW - days * DAY))

    await database.write(spend)
    days = [Spending(15, 2), Spending(), Spending(30, 1, 1)]
    assert await spending.by_day(database, NOW, 3) == {"ops": days}


async def test_turns_are_counted_in_the_minute_that_they_came(database):
    minute = NOW - 40.5
    for after in (-121, -120, -60.5, -60, 0, 40, 300):
        await add(database, at=minute + after)
    await add(database, agent="other")
    assert await activity.turns_by_minute(database, ["ops", "idle"], NOW, 3) == {"ops": [2, 1, 3]}
    assert await activity.turns_by_minute(database, [], NOW, 3) == {}


async def test_recent_codes_lead_to_their_runs(database):
    def started(code, resumes=""):
        return Started("0", Job("ssh", f"deploy {code}", resumes=resumes), code)

    await add(database, started("old"), at=NOW - 2 * DAY)
    await add(database, started("other"), agent="coder")
    await add(database, started("resumed"), closes=True)
    closed = await add(database, started("a", resumes="resumed"), closes=True)
    running = await add(database, started("b"), StepStarted("0", "web1", 0, False, NOW))
    listed = await activity.codes(database, ["ops"], NOW - DAY)
    assert listed == [("b", "ops", running.id, True), ("a", "ops", closed.id, False)]
    assert await activity.turn_with_runs(database, running.id, steps=True) == running
    bare = await activity.turn_with_runs(database, running.id, steps=False)
    assert bare == replace(running, steps=())

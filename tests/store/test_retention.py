"""With a retention the tables level off, and still nothing runs twice."""

from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from kit.turns import message

from mxfleet.core.values.actions import Reply
from mxfleet.core.values.journal import Requested, Spent, Started, Turn
from mxfleet.core.values.llm import Usage
from mxfleet.core.values.tool_calls import Approval, Job
from mxfleet.core.webhooks.alertmanager import Posted
from mxfleet.matrix.crypto.database import open_crypto_database
from mxfleet.matrix.crypto.retention import drop_idle_keys
from mxfleet.runtime import housekeeping
from mxfleet.store import alerts, claims, journal
from mxfleet.store.inbox import Inbox
from mxfleet.store.kv import KVStore

DAY, START = 86400, 1_900_000_000
TABLES = ("turns", "entries", "claims", "approval_codes", "spending", "notes")
JOB = Job("ssh", "reboot")
ON_A_HOST = SimpleNamespace(line="reboot", hosts=[SimpleNamespace(name="web1", address="web1:22")])


def turn_at(now):
    return Turn(replace(message("hello"), sent_at=now), (Reply("hi"),))


async def run(database, now, channel="matrix"):
    """A finished turn that leaves a row in every table."""
    note = alerts.as_notes({f"{now}": Posted("trigger", True, now)})
    (turn,) = await Inbox(database, "ops", channel).add([turn_at(now)], note, now)
    entries = [Spent("0", Usage(1, 1, 0), now), Requested("0", f"c{now}", JOB, Approval(), 0)]
    entries.append(Started("0", JOB))
    await journal.append(database, "ops", [journal.Addition(turn, entries, closes=True)])
    await database.write(lambda db: claims.claim(db, "ops", turn, ON_A_HOST))
    return turn


async def tidy(database, now, retention=60, max_age=300):
    ssh = SimpleNamespace(max_age=300)
    agent = SimpleNamespace(id="ops", retention=retention, workspace=None, ssh=ssh)
    context = SimpleNamespace(agent=agent, database=database, clock=lambda: now)
    await housekeeping.erase_now(context)
    await housekeeping.prune_now(context, [SimpleNamespace(ssh=SimpleNamespace(max_age=max_age))])


async def sizes(database):
    return await database.read(
        lambda db: {t: db.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in TABLES}
    )


async def test_every_table_levels_off_and_no_message_gets_in_again(database):
    turns, seen = [], []
    for day in range(0, 200, 5):
        turns.append(await run(database, now := START + day * DAY))
        await tidy(database, now)
        seen.append(await sizes(database))
    assert seen[20] == seen[-1] and all(seen[-1].values())
    assert seen[-1]["turns"] == 2
    inbox = Inbox(database, "ops", "matrix")
    # A second delivery works the time out anew, and may come to a slightly later one.
    again = [Turn(replace(t.trigger, sent_at=t.trigger.sent_at + 5), t.plan) for t in turns]
    assert await inbox.add(again, {}, now) == []
    assert len(await inbox.add([turn_at(now - 6 * DAY)], {}, now)) == 1  # Late, but new.


async def test_without_a_retention_only_old_alerts_go(database):
    await run(database, START)
    before = await sizes(database)
    await tidy(database, START + 999 * DAY, retention=None)
    assert await sizes(database) == before | {"notes": 0}


@pytest.mark.parametrize("reason", ["an open turn", "a long max_age"])
async def test_guards_stay_while_another_agent_may_need_them(database, reason):
    turn = await run(database, START, "relay")
    if reason == "an open turn":
        await Inbox(database, "other", "matrix").add([turn], {}, START + 60)
    await tidy(database, START + 50 * DAY, max_age=300 if reason == "an open turn" else 60 * DAY)
    with pytest.raises(claims.Claimed):
        await database.write(lambda db: claims.claim(db, "other", turn, ON_A_HOST))
    assert await Inbox(database, "ops", "relay").add([turn], {}, START + 50 * DAY) == []


async def test_a_clock_that_was_wrong_leaves_the_agent_hearing(database):
    await run(database, START + 400 * DAY)
    await tidy(database, START + 500 * DAY)
    assert len(await Inbox(database, "ops", "matrix").add([turn_at(START)], {}, START)) == 1


async def test_a_room_key_goes_with_its_replay_rows_once_it_is_idle(database, tmp_path):
    async with open_crypto_database(tmp_path / "ops", KVStore(database, "ops")) as crypto:
        keys = {"idle": (0, [1, 2]), "unused": (0, []), "busy": (0, [1, 50]), "new": (50, [])}
        for name, (came, uses) in keys.items():
            await crypto.execute(
                "INSERT INTO crypto_megolm_inbound_session"
                " (account_id, session_id, sender_key, room_id, received_at)"
                " VALUES ('me', $1, 'key', '!a', $2)",
                *(name, datetime.fromtimestamp(START + came * DAY, UTC).replace(tzinfo=None)),
            )
            for day in uses:
                insert = "INSERT INTO crypto_message_index VALUES ('key', $1, $2, 'event', $3)"
                await crypto.execute(insert, name, day, (START + day * DAY) * 1000)
        assert not await drop_idle_keys(crypto, START + 30 * DAY)
        for table, left in (
            ("crypto_megolm_inbound_session", ["busy", "new"]),
            ("crypto_message_index", ["busy", "busy"]),
        ):
            rows = await crypto.fetch(f"SELECT session_id FROM {table} ORDER BY 1")
            assert [row[0] for row in rows] == left

import pytest
from kit.turns import ANA, message

from mxfleet.core.policy import audit as core_audit
from mxfleet.core.values.actions import Announce, Consult
from mxfleet.core.values.journal import Cancelled, Drafted, Requested, Said, Spent, Started, Turn
from mxfleet.core.values.llm import Usage
from mxfleet.core.values.tool_calls import Approval, Host, Job
from mxfleet.store import audit, codes, journal, spending
from mxfleet.store.claims import Claimed
from mxfleet.store.inbox import Inbox

REQUEST = Requested("0", "abc234", Job("ssh", "reboot"), Approval(), 600)
SPENT = Spent("0.1", Usage(10, 5, 0.25), 0)


class Store:
    def __init__(self, database):
        self.database, self.inbox = database, Inbox(database, "ops", "matrix")

    async def turn(self, action=Consult("hello")):  # noqa: B008
        (stored,) = await self.inbox.add([Turn(message("hello"), (action,))], {}, 0)
        return stored

    async def append(self, *additions):
        await journal.append(self.database, "ops", additions)


@pytest.fixture
def store(database):
    return Store(database)


def addition(turn, *entries, closes=False):
    records = [r for entry in entries for r in core_audit.records("ops", turn, entry, 0, str)]
    return journal.Addition(turn.after(*entries), entries, records, closes)


async def test_entries_come_back_in_order(store):
    turn, entries = await store.turn(), [Drafted(str(n), "text") for n in range(12)]
    await store.append(addition(turn, *entries[:5]))
    await store.append(addition(turn, *entries[5:]))
    assert await store.inbox.find(turn.trigger.id) == turn.after(*entries)


async def test_what_follows_from_an_entry_is_stored_with_it(store):
    await store.append(addition(await store.turn(), SPENT, REQUEST))
    assert await codes.owner(store.database, REQUEST.code) == "ops"
    assert (await spending.today(store.database, "ops", 0, ANA)).tokens == 15
    assert await audit.length(store.database) == 1


async def test_only_one_agent_starts_a_line_on_a_host_for_a_message(database):
    async def start(agent, asked, line, *addresses):
        inbox = Inbox(database, agent, "matrix")
        await inbox.add([Turn(asked, (Consult("go"),))], {}, 0)
        job = Job("ssh", line, hosts=tuple(Host(agent, each) for each in addresses))
        await journal.append(
            database, agent, [addition(await inbox.find(asked.id), Started("0", job))]
        )

    asked, nightly = message("go"), message("go", "schedule")
    await start("one", asked, "reboot", "a")
    with pytest.raises(Claimed, match="one"):
        await start("two", asked, "reboot", "b", "a")
    assert await audit.length(database) == 2
    await start("one", asked, "reboot", "a", "b")
    await start("two", asked, "reboot", "c")
    await start("two", asked, "uptime", "a")
    await start("two", message("go"), "reboot", "a")
    for agent in ("one", "two"):
        await start(agent, nightly, "reboot", "a")


async def test_several_turns_are_appended_to_together_or_not_at_all(store):
    one, other = await store.turn(), await store.turn()
    with pytest.raises(Exception, match=r"(?i)unique"):  # No code is given out twice.
        await store.append(addition(one, SPENT, REQUEST, closes=True), addition(other, REQUEST))
    assert await store.inbox.unfinished() == [(one, 0), (other, 0)]
    assert await codes.owner(store.database, REQUEST.code) is None
    assert (await spending.today(store.database, "ops", 0)).tokens == 0
    assert await audit.length(store.database) == 0


async def test_a_late_entry_does_not_reopen_a_turn(store):
    turn = await store.turn()
    await store.append(addition(turn, Said("0/0", "$reply"), closes=True))
    await store.append(addition(turn, Cancelled()))
    assert await store.inbox.unfinished() == []


@pytest.mark.parametrize(("entries", "left"), [([], 3), ([SPENT], 3), ([SPENT, REQUEST], 0)])
async def test_only_progress_clears_the_count_of_attempts(store, entries, left):
    turn = await store.turn()
    await store.inbox.set_attempts([turn], 3)
    await store.append(addition(turn, *entries))
    assert await store.inbox.unfinished() == [(turn.after(*entries), left)]


async def test_an_announcement_moves_its_turn_into_its_thread(store):
    await store.append(addition(await store.turn(Announce("Disk full")), Said("0", "$alert")))
    threads = await store.database.read(
        lambda db: db.execute("SELECT thread FROM turns").fetchall()
    )
    assert threads == [("$alert",)]

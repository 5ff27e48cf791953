import random
from dataclasses import replace

import pytest
from kit.turns import message

from mxfleet.core.values.actions import Consult, Reply
from mxfleet.core.values.journal import Said, Turn
from mxfleet.store import history, journal
from mxfleet.store.inbox import Inbox
from mxfleet.store.kv import KVStore, Outdated


@pytest.fixture
def inbox(database):
    return Inbox(database, "ops", "matrix")


def turns(count):
    return [Turn(message(f"!ping {n}"), (Reply(f"pong {n}"),)) for n in range(count)]


async def finish(database, turn):
    addition = journal.Addition(turn, [Said("0", "$reply")], closes=True)
    await journal.append(database, "ops", [addition])


async def test_a_trigger_gets_in_once_for_each_agent(database, inbox):
    first, second = turns(2)
    assert len(await inbox.add([first, first], {}, 0)) == 1
    assert [t.trigger for t in await inbox.add([first, second], {}, 0)] == [second.trigger]
    assert len(await Inbox(database, "coder", "matrix").add([first], {}, 0)) == 1


async def test_a_trigger_stays_out_once_its_text_is_erased(database, inbox):
    (stored,) = await inbox.add(turns(1), {}, 0)
    await finish(database, stored)
    await history.erase(database, "ops", older_than=1)
    assert await inbox.find(stored.trigger.id) is None
    assert await inbox.add([stored], {}, 2) == []


async def test_turns_and_the_cursor_are_stored_together_or_not_at_all(database, inbox):
    unstorable = Turn(message("hello"), (Reply(object()),))
    with pytest.raises(TypeError):
        await inbox.add([*turns(1), unstorable], {"cursor": "s1"}, 0)
    assert (await inbox.unfinished(), await KVStore(database, "ops").get("cursor")) == ([], None)
    await inbox.add(turns(1), {"cursor": "s2"}, 0)
    assert await KVStore(database, "ops").get("cursor") == "s2"


async def test_unfinished_turns_come_oldest_first_with_their_attempts(database, inbox):
    done, tried, known, last = await inbox.add(turns(4), {}, 0)
    await Inbox(database, "ops", "relay").add(turns(1), {}, 0)
    await Inbox(database, "coder", "matrix").add(turns(1), {}, 0)
    await finish(database, done)
    await inbox.set_attempts([tried], 3)
    assert await inbox.unfinished(frozenset([known.id])) == [(tried, 3), (last, 0)]


@pytest.mark.parametrize("damage", ["[[", '[["Unheard", {}]]', '[["Message", {}]]', "[]", "7"])
async def test_a_damaged_turn_does_not_keep_the_others_waiting(database, inbox, damage):
    damaged, sound = await inbox.add(turns(2), {}, 0)
    query = "UPDATE turns SET opening = ? WHERE id = ?"
    await database.write(lambda db: db.execute(query, (damage, damaged.id)))
    assert await inbox.unfinished() == [(sound, 0)]


async def test_a_forged_thread_of_any_length_is_stored(database, inbox):
    trigger = message("hello")
    where = replace(trigger.conversation, thread=random.Random(1).randbytes(20_000).hex())
    (turn,) = await inbox.add([Turn(replace(trigger, conversation=where), (Consult("hi"),))], {}, 0)
    await journal.append(database, "ops", [journal.Addition(turn, [], closes=True)])
    assert await history.before(database, "ops", replace(turn, id=turn.id + 1)) == (None, [turn])


async def test_nothing_is_stored_on_the_strength_of_a_note_that_has_changed(database, inbox):
    one, two, three = turns(3)
    assert await inbox.add([one], {"alert": "firing"}, 0, expected={"alert": None})
    with pytest.raises(Outdated):
        await inbox.add([two], {"alert": "twice"}, 0, expected={"alert": None})
    assert await inbox.find(two.trigger.id) is None
    assert await inbox.add([three], {"alert": "over"}, 0, expected={"alert": "firing"})

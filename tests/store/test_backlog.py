"""An inbox with thousands of open turns."""

import pytest
from kit.turns import message

from mxfleet.core.values.actions import Announce
from mxfleet.core.values.journal import Said, Turn
from mxfleet.core.webhooks.alertmanager import Posted
from mxfleet.store import alerts, journal
from mxfleet.store.inbox import Full, Inbox
from mxfleet.store.kv import KVStore


def turns(count):
    return [Turn(message("alert"), (Announce("fire"),)) for _ in range(count)]


async def test_a_full_inbox_refuses_a_call_whole_but_takes_people(database):
    inbox, first = Inbox(database, "ops", "matrix"), turns(2)
    stored = await inbox.add(first, {}, 0, limit=3)
    with pytest.raises(Full):
        await inbox.add(turns(2), {"alert/new": "1"}, 0, limit=3)
    assert (len(await inbox.unfinished()), await KVStore(database, "ops").under("")) == (2, {})
    assert len(await inbox.add(turns(2), {}, 0)) == 2
    assert await inbox.add(first, {}, 0, limit=3) == []
    await journal.append(database, "ops", [journal.Addition(t, [], closes=True) for t in stored])
    assert len(await inbox.add(turns(1), {}, 0, limit=3)) == 1


async def test_a_backlog_comes_back_in_order_without_what_finished_meanwhile(database, monkeypatch):
    inbox, offered = Inbox(database, "ops", "matrix"), turns(600)
    stored, read, reads = await inbox.add(offered, {}, 0), database.read, []
    assert [turn.trigger for turn in stored] == [turn.trigger for turn in offered]

    async def finish_one_after_the_first_page(work):
        reads.append(result := await read(work))
        if len(reads) == 2:
            await journal.append(database, "ops", [journal.Addition(stored[0], [], closes=True)])
        return result

    monkeypatch.setattr(database, "read", finish_one_after_the_first_page)
    assert await inbox.unfinished() == [(turn, 0) for turn in stored[1:]]
    assert len(reads) < 10


async def test_only_the_alerts_asked_for_are_recalled_with_those_that_were_refused(database):
    offered = turns(600)
    posted = {f"{at}": Posted(turn.trigger.id, True, 0) for at, turn in enumerate(offered)}
    stored = await Inbox(database, "ops", "matrix").add(offered, alerts.as_notes(posted), 0)
    said = {1: Said("0", "$event"), 2: Said("1", ""), 599: Said("0", "")}
    await journal.append(database, "ops", [journal.Addition(stored[n], [said[n]]) for n in said])
    del posted["0"]
    known = await alerts.recall(database, "ops", [*posted, "unknown"])
    assert (known.posted, known.undelivered) == (posted, {stored[599].trigger.id})

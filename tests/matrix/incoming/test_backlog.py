"""Trouble in one room stays there, a gap ends where we left off, and deletions keep their place."""

import asyncio

import pytest
from aiohttp import web
from kit.homeserver import unique
from kit.person import eventually

from mxfleet.core.values.messages import Deletion
from mxfleet.core.values.people import People
from mxfleet.matrix.incoming import backlog, history, sync


async def fails():
    return web.Response(status=500)


async def hangs():
    await asyncio.Event().wait()


async def garbles():
    return web.json_response({"chunk": "none"})


def trouble(proxy, room, endpoint, fault=fails):
    """Break one endpoint for one room. The result repairs it."""

    async def answer(request):
        if room.id in request.path and request.path.endswith(endpoint):
            return await fault()
        return None

    healthy, proxy.answer = proxy.answer, answer
    return lambda: setattr(proxy, "answer", healthy)


async def held(bot):
    return await bot.notes.under(f"matrix/{bot.id}/backlog/")


async def redact(person, room, event):
    where = ("rooms", room.id, "redact", event, unique("redaction"))
    return (await person.request("PUT", *where, body={}))["event_id"]


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(sync, "PAGE", 4)
    monkeypatch.setattr(history, "PAGE", 4)


@pytest.mark.parametrize(
    ("endpoint", "fault"), [("/messages", hangs), ("/messages", garbles), ("/state", fails)]
)
async def test_a_room_in_trouble_waits_alone_and_through_a_restart(
    proxied, proxy, ana, endpoint, fault
):
    bot, room, other = proxied, await ana.dm(proxied.id), await ana.dm(proxied.id)
    await bot.hears(room, "0")
    await bot.stop()
    for number in range(1, 8):
        await room.send(str(number))
    repair = trouble(proxy, room, endpoint, fault)
    await bot.start()
    await room.send("8")
    await bot.hears(other, "elsewhere")
    await bot.stop()
    repair()
    await bot.start()
    await bot.hears(room, "9")
    assert bot.texts == ["0", "elsewhere", *"123456789"]
    assert await held(bot) == {}


async def test_what_is_held_is_bounded_and_the_rest_is_fetched(proxied, proxy, ana, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_HELD", 3)
    bot, room, other = proxied, await ana.dm(proxied.id), await ana.dm(proxied.id)
    await bot.hears(room, "0")
    repair = trouble(proxy, room, "/state")
    bot.chat._connection.rooms.forget(room.id)
    for number in range(1, 9):
        await room.send(str(number))
        await bot.hears(other, "elsewhere")
    assert len(await held(bot)) == 3
    repair()
    await bot.hears(room, "9")
    assert [text for text in bot.texts if text != "elsewhere"] == list("0123456789")
    assert await held(bot) == {}


@pytest.mark.parametrize("knows_last_event", [True, False])
async def test_a_gap_ends_even_if_the_server_ignores_its_end(proxied, proxy, ana, knows_last_event):
    async def without_end(request):
        if "to" in request.query:
            query = {name: value for name, value in request.query.items() if name != "to"}
            headers = {"Authorization": request.headers["Authorization"]}
            url = proxy.upstream + request.path
            async with proxy.http.get(url, params=query, headers=headers) as reply:
                return web.json_response(await reply.json())
        return None

    bot, room = proxied, await ana.dm(proxied.id, encrypted=False)
    await bot.hears(room, "0")
    await bot.stop()
    if not knows_last_event:
        await bot.notes.change(dict.fromkeys(await bot.notes.under(f"matrix/{bot.id}/last_seen/")))
    for number in range(1, 9):
        await room.send(str(number))
    proxy.answer = without_end
    await bot.start()
    await bot.hears(room, "9")
    assert bot.texts == list("0123456789")


@pytest.mark.parametrize("version", ["10", "11"])
async def test_an_author_and_an_unlisted_moderator_may_delete(bot, ana, bo, version):
    moderated, room = await ana.room(bot.id, bo, room_version=version)
    first, second = await bot.hears(room), await bot.hears(room)
    bot.allow(users=People((bo.id,)))
    for person, message in ((bo, first), (ana, second)):
        deletion = await bot.got(await redact(person, moderated, message.id))
        assert isinstance(deletion, Deletion)
        assert (deletion.sender.user, deletion.target) == (person.id, message.id)


async def test_a_redaction_without_the_right_deletes_nothing(proxied, proxy, ana, bo):
    mine, theirs = await ana.room(proxied.id, bo)
    target = (await proxied.hears(mine)).id

    def forge(request, body):
        for news in body.get("rooms", {}).get("join", {}).values():
            for event in news["timeline"]["events"]:
                if event["sender"] == bo.id:
                    event.update(type="m.room.redaction", redacts=target, content={})

    proxy.edit = forge
    await theirs.send("becomes a redaction")
    await proxied.hears(mine)
    assert not [each for each in proxied.triggers if isinstance(each, Deletion)]


async def test_a_message_that_is_deleted_while_it_waits_for_its_key_is_dropped(proxied, proxy, ana):
    bot, room = proxied, await ana.dm(proxied.id)
    proxy.edit = lambda request, body: isinstance(body, dict) and body.pop("to_device", None)
    event = await room.send("slip")
    await eventually(lambda: bot.chat._listener._waiting.rooms)
    deletion = await bot.got(await redact(ana, room, event))
    assert bot.triggers == [deletion]
    assert not bot.chat._listener._waiting.rooms

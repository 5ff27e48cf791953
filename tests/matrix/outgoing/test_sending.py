import asyncio
import json
import re

import pytest
from aiohttp import web
from kit.person import eventually, in_thread

from mxfleet.core.ports import Undeliverable
from mxfleet.core.values.messages import Conversation, File, Fold, Post, Priority, Quote
from mxfleet.matrix.outgoing import typing_notices


@pytest.mark.parametrize("encrypted", [True, False])
async def test_a_post_is_sent_once_whatever_restarts(bot, ana, encrypted):
    room = await ana.dm(bot.id, encrypted=encrypted)
    to, post = Conversation(room.id), Post("**up**\n@room <b>")
    first = await bot.chat.send(to, post, "turn/1")
    await bot.stop()
    await bot.start()
    assert await bot.chat.send(to, post, "turn/1") == first
    await bot.say(room, "end")
    await room.expect("end")
    answer, _ = room.answers()
    assert answer.html == "<strong>up</strong><br>@room &lt;b&gt;"
    assert answer.content["m.mentions"] == {}
    assert answer.events[0].encrypted == encrypted


async def test_an_edit_in_a_thread_keeps_its_place_and_pings(bot, ana):
    room = await ana.dm(bot.id)
    root = await room.send("root")
    to = (await bot.hears(room, "inside", in_thread(root))).conversation
    assert to == Conversation(room.id, root)
    first = await bot.chat.send(to, Post("one"), "a")
    assert await bot.chat.preview(to, Post("one two", mentions=(ana.id,)), first)
    final = Post("done", Fold("3 <steps>", "*all*"), (ana.id,))
    assert await bot.chat.send(to, final, "b", replaces=first) == first
    answer = await room.expect("done")
    assert (answer.id, answer.thread, answer.mentions) == (first, root, [ana.id])
    assert [e.content["m.mentions"] for e in answer.events] == [{}, {}, {"user_ids": [ana.id]}]
    assert "<details><summary>3 &lt;steps&gt;</summary><p><em>all</em></p></details>" in answer.html
    assert await bot.chat.recall(to, first) == Quote(bot.id, "done\n\n3 <steps>\n*all*")
    assert await bot.chat.recall(to, root) == Quote(ana.id, "root")
    assert await bot.chat.recall(to, "$nothing") is None


@pytest.mark.parametrize("filler", ["word ", "сервер ", "🔥", '"<&\x01'])
async def test_a_long_answer_arrives_whole_even_as_an_edit(bot, ana, filler):
    room = await ana.dm(bot.id)
    first = await bot.say(room, "thinking")
    text = "\n".join(f"n{number} {filler * 40}" for number in range(400))
    assert await bot.chat.preview(Conversation(room.id), Post(text), first)
    await bot.say(room, text, replaces=first)
    await room.expect("n399")
    assert len(room.answers()) > 1
    assert re.findall(r"n(\d+)", room.shown()) == [str(number) for number in range(400)]


@pytest.mark.parametrize("encrypted", [True, False])
async def test_files_travel_both_ways(proxied, proxy, ana, encrypted):
    bot, room = proxied, await ana.dm(proxied.id, encrypted=encrypted)
    await bot.chat.send_file(
        Conversation(room.id), File("out.txt", "text/plain", b"swordfish"), "f"
    )
    assert await room.download(await room.expect("out.txt")) == b"swordfish"
    assert any(b"swordfish" in data for _, data in proxy.requests) != encrypted

    message = await bot.got(await room.send_file("a.png", "image/png", b"pixels", "look"))
    assert (message.text, message.attachment.name) == ("look", "a.png")
    assert await bot.chat.download(message.attachment, 6) == b"pixels"
    assert await bot.chat.download(message.attachment, 5) is None
    assert (await bot.got(await room.send_file("!ping", "text/plain", b""))).text == ""

    to, bare = Conversation(room.id), await room.send_file("b.log", "text/plain", b"lines")
    assert await bot.chat.recall(to, message.id) == Quote(ana.id, "look", message.attachment)
    await bot.got(bare)
    quote = await bot.chat.recall(to, bare)
    assert (quote.text, await bot.chat.download(quote.attachment, 5)) == ("", b"lines")


async def test_a_picture_has_its_dimensions_and_an_oversized_file_is_not_uploaded(
    proxied, proxy, ana
):
    bot, room = proxied, await ana.dm(proxied.id)
    to, gif = Conversation(room.id), b"GIF89a\x03\x00\x02\x00"
    await bot.chat.send_file(to, File("a.gif", "image/gif", gif), "f")
    content = (await room.expect("a.gif")).content
    assert content["msgtype"] == "m.image" and "url" not in content
    assert content["info"] == {"mimetype": "image/gif", "size": 10, "w": 3, "h": 2}
    with pytest.raises(Undeliverable, match="upload limit of 52428800 bytes"):
        await bot.chat.send_file(to, File("big", "text/plain", bytes(50 * 2**20 + 1)), "g")
    assert all(len(data) < 2**20 for _, data in proxy.requests)


async def test_a_file_that_is_not_what_it_claims_is_not_handed_over(bot, ana):
    room = await ana.dm(bot.id)
    real = (await bot.got(await room.send_file("a", "text/plain", b"x" * 100))).attachment
    about = json.loads(real.source)
    file = {"url": about["url"], "key": {"k": about["key"]}, "iv": about["iv"]}
    for claim, limit in [
        ({"file": file | {"hashes": {"sha256": about["sha256"]}}, "info": {"size": 1}}, 99),
        ({"file": file | {"hashes": {"sha256": "AAAA"}}}, 100),
        ({"url": "mxc://test.local/missing"}, 100),
        ({"url": "mxc://test.local/../config"}, 100),
    ]:
        message = await bot.hears(room, "a", {"msgtype": "m.file"} | claim)
        assert await bot.chat.download(message.attachment, limit) is None


async def test_a_reaction_is_encrypted_and_may_be_repeated(bot, ana):
    room = await ana.dm(bot.id)
    event = await room.send("hello")
    for key in ("a", "a", "b"):
        await bot.chat.react(Conversation(room.id), event, "👍", key)
    await bot.say(room, "end")
    await room.expect("end")
    assert [seen.encrypted for seen in room.events if seen.type == "m.reaction"] == [True]


async def test_a_room_that_will_never_take_it(bot, ana):
    with pytest.raises(Undeliverable, match="not in"):
        await bot.say(await ana.create_room(), "hello")
    muted = await ana.dm(bot.id, power_level_content_override={"events_default": 50})
    with pytest.raises(Undeliverable, match="M_FORBIDDEN"):
        await bot.say(muted, "hello")


async def test_without_encryption_nothing_goes_into_an_encrypted_room(bots, ana):
    bot = await (await bots(encryption=False)).start()
    room = await ana.dm(bot.id)
    with pytest.raises(Undeliverable, match="encrypted"):
        await bot.say(room, "hello")
    with pytest.raises(Undeliverable, match="encrypted"):
        await bot.chat.send_file(Conversation(room.id), File("a", "text/plain", b"x"), "f")
    assert (await bot.hears(await ana.dm(bot.id, encrypted=False))).text == "hello"


async def test_encryption_that_is_turned_on_stays_on(proxied, proxy, ana):
    bot, room = proxied, await ana.dm(proxied.id, encrypted=False)
    await bot.say(room, "plain")
    state = ("rooms", room.id, "state", "m.room.encryption")
    await ana.request("PUT", *state, body={"algorithm": "m.megolm.v1.aes-sha2"})
    await bot.hears(room)
    await bot.stop()

    def hide(request, body):
        if request.path.endswith("/state"):
            body[:] = [event for event in body if event["type"] != "m.room.encryption"]

    proxy.edit = hide
    await bot.start()
    await bot.say(room, "sealed")
    assert (await room.expect("sealed")).events[0].encrypted


async def test_a_rate_limit_drops_previews_and_delays_the_final_version(proxied, proxy, ana):
    bot, room = proxied, await ana.dm(proxied.id)
    first, times = await bot.say(room, "one"), []

    async def limit(request):
        if "/send/" in request.path:
            times.append(asyncio.get_running_loop().time())
            if len(times) <= 2:
                body = {"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 300}
                return web.json_response(body, status=429)
        return None

    proxy.answer = limit
    for _ in range(3):
        assert not await bot.chat.preview(Conversation(room.id), Post("one two"), first)
    assert len(times) == 1
    await bot.say(room, "final", replaces=first)
    assert len((await room.expect("final")).versions) == 2
    assert times[2] - times[1] >= 0.29


async def test_an_abandoned_preview_never_lands_after_the_final_version(proxied, proxy, ana):
    bot, room = proxied, await ana.dm(proxied.id)
    first, slowed = await bot.say(room, "one"), []

    async def slow(request):
        if "/send/" in request.path and not slowed:
            slowed.append(request)
            await asyncio.sleep(0.5)

    proxy.answer = slow
    preview = asyncio.create_task(bot.chat.preview(Conversation(room.id), Post("two"), first))
    await eventually(lambda: slowed)
    preview.cancel()
    await bot.say(room, "final", replaces=first)
    assert [v["body"] for v in (await room.expect("final")).versions] == ["one", "two", "final"]


async def test_typing_shows_for_slow_work_only_and_is_cleared(proxied, proxy, ana, monkeypatch):
    monkeypatch.setattr(typing_notices, "START_DELAY", 0.05)
    where = Conversation((await ana.dm(proxied.id)).id)

    def told():
        return [json.loads(data)["typing"] for path, data in proxy.requests if "/typing/" in path]

    async with proxied.chat.busy(where):
        pass
    await asyncio.sleep(0.1)
    assert told() == []
    with pytest.raises(KeyError):
        async with proxied.chat.busy(where):
            async with proxied.chat.busy(where):
                await eventually(told)
            raise KeyError
    await eventually(lambda: told() == [True, False], told)


async def test_a_thread_that_the_server_refuses_is_answered_in_the_room(bot, ana):
    room = await ana.dm(bot.id)
    await bot.chat.send(Conversation(room.id, "$unknown"), Post("hello"), "key")
    assert (await room.expect("hello")).thread == ""


@pytest.mark.parametrize("threaded", [True, False])
async def test_a_reply_names_its_message_and_pings_only_its_mentions(bot, ana, threaded):
    room = await ana.dm(bot.id)
    root = await room.send("root")
    asked = await room.send("question", in_thread(root) if threaded else None)
    to = Conversation(room.id, root if threaded else "")
    await bot.chat.send(to, Post("quiet", reply_to=asked), "a")
    await bot.chat.send(to, Post("loud", mentions=(ana.id,), reply_to=asked), "b")
    quiet, loud = await room.expect("quiet"), await room.expect("loud")
    thread = {"rel_type": "m.thread", "event_id": root, "is_falling_back": False}
    relation = {"m.in_reply_to": {"event_id": asked}} | (thread if threaded else {})
    assert quiet.content["m.relates_to"] == loud.content["m.relates_to"] == relation
    assert (quiet.text, quiet.mentions, loud.mentions) == ("quiet", [], [ana.id])


async def test_an_answer_overtakes_alerts_which_keep_their_order(proxied, proxy, ana):
    bot, room = proxied, await ana.dm(proxied.id)
    first, to, refused = await bot.say(room, "growing"), Conversation(room.id), []

    async def limit(request):
        if "/send/" in request.path and not refused:
            refused.append(request)
            await eventually(lambda: bot.chat.outbox == 4)
            body = {"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 100}
            return web.json_response(body, status=429)
        return None

    proxy.answer = limit
    long = "\n\n".join(f"part{number} {'word ' * 3000}" for number in range(3))
    posts = [
        Post("audit", priority=Priority.BACKGROUND),
        Post(long, priority=Priority.ALERT),
        Post("short", priority=Priority.ALERT),
        Post("answer"),
    ]
    await asyncio.gather(*(bot.chat.send(to, post, f"key{n}") for n, post in enumerate(posts)))
    await room.expect("audit")
    order = [answer.text.split()[0] for answer in room.answers() if answer.id != first]
    assert [word for word in order if word not in ("answer", "audit")] == [
        *("part0", "part1", "part2", "short")
    ]
    assert order.index("answer") < order.index("part1")
    assert (bot.chat.outbox, bot.chat.outbox_since) == (0, None)


async def test_a_room_that_fails_holds_up_no_other(proxied, proxy, ana):
    bot, broken, healthy = proxied, await ana.dm(proxied.id), await ana.dm(proxied.id)
    failures = []

    async def fail(request):
        if "/send/" in request.path and broken.id in request.path:
            failures.append(request)
            return web.Response(status=502)
        return None

    proxy.answer = fail
    stuck = [asyncio.create_task(bot.say(broken, text)) for text in ("one", "two")]
    await eventually(lambda: failures)
    await bot.say(healthy, "through")
    assert bot.chat.outbox == 2
    del proxy.answer
    await asyncio.gather(*stuck)
    await broken.expect("two")
    assert broken.shown() == "one\ntwo"


async def test_no_preview_follows_a_final_version_that_is_on_its_way(bot, ana):
    room = await ana.dm(bot.id)
    first = await bot.say(room, "one")
    final = asyncio.create_task(bot.say(room, "final", replaces=first))
    await asyncio.sleep(0)
    assert not await bot.chat.preview(Conversation(room.id), Post("late"), first)
    await final

"""Room keys under a retention."""

import time

from mxfleet.core.values.messages import Notice
from mxfleet.matrix.crypto import encryption
from mxfleet.matrix.incoming import pending_decryption
from mxfleet.store.retention import CUTOFF


async def test_a_copy_of_a_ciphertext_is_not_read_once_its_replay_row_is_gone(
    bot, ana, monkeypatch
):
    monkeypatch.setattr(pending_decryption, "KEY_WAIT_TIMEOUT", 0.1)
    room = await ana.dm(bot.id)
    event = await room.send("!restart")
    await bot.got(event)
    sealed = (await ana.request("GET", "rooms", room.id, "event", event))["content"]
    await bot.stop()
    await bot.notes.change({CUTOFF: repr(time.time())})
    monkeypatch.setattr(encryption, "PRUNE_EVERY", 0)
    monkeypatch.setattr(encryption, "MIN_IDLE_TIME", 0)
    await bot.start()
    copy = await bot.got(await room.send_plain("m.room.encrypted", sealed))
    assert isinstance(copy, Notice) and bot.texts == ["!restart"]

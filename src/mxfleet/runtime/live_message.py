"""A turn's messages: one that grows by edits while the work goes on, and each final version."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import structlog

from mxfleet.concurrency import wait_for
from mxfleet.core.ports import Undeliverable
from mxfleet.core.values import places
from mxfleet.core.values.journal import Drafted, Ended, Said
from mxfleet.core.values.messages import Post
from mxfleet.core.values.tool_calls import Status
from mxfleet.runtime.active_turn import ActiveTurn

FIRST_PAUSE = 1.2  # From the first words. What ends sooner is one message with no edit.
LIMITED_PAUSE = 5.0  # Added under a rate limit, where a draft takes the result's slot.
SLOWING = 1.3
LONGEST_PAUSE = 15.0
LONGEST_DRAFT = 1500  # Characters: one event in any script, so that an edit replaces all of it.

log = structlog.get_logger()


class LiveMessage:
    def __init__(self, active: ActiveTurn, owner: asyncio.TaskGroup) -> None:
        self._task = active
        self._owner = owner
        self._place = ""
        self._view: Callable[[], Post] = lambda: Post("")
        self._stop = asyncio.Event()
        self._pump: asyncio.Task[None] | None = None

    async def show(self, place: str, view: Callable[[], Post]) -> None:
        """From now on, keep the message at this place in step with what `view` gives."""
        if place != self._place:
            await self.settle()
        self._place, self._view = place, view
        self._pump = self._pump or self._owner.create_task(self._follow(place))

    async def settle(self) -> None:
        """An edit that is on its way is waited for, or it could land after the final one."""
        if self._pump:
            self._stop.set()
            await self._pump
            self._stop.clear()
            self._pump = None

    async def say(self, place: str, post: Post, replaces: str = "") -> Said:
        await self.settle()
        active = self._task
        chat, where, key = active.context.chat, active.turn.conversation, active.key(place)
        if (ended := active.turn.find(Ended, place)) and ended.outcome.status is Status.REFUSED:
            key = active.key(places.refusal(place))
        try:
            if draft := active.turn.find(Drafted, place):
                replaces, key = await self._send_draft(draft), active.key(places.last_edit(place))
            event = await chat.send(where, active.outgoing(post), key, replaces=replaces)
        except Undeliverable as error:
            log.warning("the room will not take my message", room=where.room, cause=str(error))
            return Said(place, "")
        for at in [at for at in active.files if at == place or places.is_message(place)]:
            try:
                await chat.send_file(
                    where,
                    active.files.pop(at),
                    active.key(places.file(at)),
                    priority=active.turn.priority,
                )
            except Undeliverable as error:
                log.warning("the room will not take my file", room=where.room, cause=str(error))
        return Said(place, replaces or event)

    async def _send_draft(self, draft: Drafted) -> str:
        """After a crash this is sent again, which adds nothing and tells the event's ID."""
        active, place = self._task, draft.place
        if place not in active.drafts:
            where, post = active.turn.conversation, active.outgoing(Post(draft.text, draft=""))
            active.drafts[place] = await active.context.chat.send(where, post, active.key(place))
        return active.drafts[place]

    async def _follow(self, place: str) -> None:
        active, pause, shown = self._task, FIRST_PAUSE, None
        if not active.context.refresh:
            await self._first_words()
        with suppress(Undeliverable):
            while not await wait_for(self._stop, active.context.refresh or pause):
                post = active.outgoing(self._view())
                if not post.text.strip() or post == shown:
                    continue
                if not (draft := active.turn.find(Drafted, place)):
                    draft = Drafted(place, post.text[:LONGEST_DRAFT])
                    await active.record(draft, closes=False)
                    await self._send_draft(draft)
                    sent = Post(draft.text, draft=post.draft, priority=post.priority)
                    shown = None if active.context.refresh else sent
                    continue
                event = await self._send_draft(draft)
                if await active.context.chat.preview(active.turn.conversation, post, event):
                    shown, pause = post, min(pause * SLOWING, LONGEST_PAUSE)
                else:
                    pause = LONGEST_PAUSE  # What the rate limit allows is for the final version.

    async def _first_words(self) -> None:
        """A phone notifies on the first version, so that should be more than a word or two."""
        while not await wait_for(self._stop, FIRST_PAUSE / 10):
            if self._view().text.strip():
                break
        if self._task.context.chat.rate_limited:
            await wait_for(self._stop, LIMITED_PAUSE)

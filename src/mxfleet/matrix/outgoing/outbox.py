"""Sends posts, edits, files and reactions as Matrix events."""

import asyncio
import hashlib
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from mxfleet.core.ports import Undeliverable
from mxfleet.core.values.messages import Conversation, File, Post, Priority
from mxfleet.matrix.api import AccountError, Unavailable, encode
from mxfleet.matrix.connection import Connection
from mxfleet.matrix.fields import Json
from mxfleet.matrix.media import upload
from mxfleet.matrix.outgoing.send_queue import SendQueue, Ticket
from mxfleet.matrix.outgoing.split import BUDGET, Part, split

MAX_INLINE_RENDER = 1000  # Characters. Longer posts are rendered in a thread.
EDIT_FALLBACK = 200
PREVIEW_TIMEOUT = 10.0
MESSAGE = "m.room.message"

Content = Callable[[], Awaitable[Json]]  # Builds an event's content just before it is sent.


def _transaction(key: str, part: object) -> str:
    return hashlib.sha256(encode([key, part])).hexdigest()[:40]


def _relation(thread: str, reply_to: str) -> Json:
    """Build the relation that puts a message in a thread, marks it as a reply, or both."""
    relation: Json = {"m.in_reply_to": {"event_id": reply_to or thread}}
    if thread:
        relation |= {"rel_type": "m.thread", "event_id": thread, "is_falling_back": not reply_to}
    return {"m.relates_to": relation} if thread or reply_to else {}


def _given(content: Json) -> Content:
    async def get() -> Json:
        return content

    return get


def _content(part: Part, mentions: tuple[str, ...]) -> Json:
    # Use m.text, because clients do not send notifications for m.notice.
    content: Json = {"msgtype": "m.text", "body": part.body}
    content["m.mentions"] = {"user_ids": list(mentions)} if mentions else {}
    html = part.html
    if html.startswith("<p>") and html.find("</p>") == len(html) - len("</p>"):
        html = html[len("<p>") : -len("</p>")]
    if html != part.body or "<" in html or "&" in html:
        content |= {"format": "org.matrix.custom.html", "formatted_body": html}
    return content


def _edit(of: str, content: Json) -> Json:
    body = content["body"]
    return {
        "msgtype": "m.text",
        "body": f"* {body[:EDIT_FALLBACK]}{'…' if len(body) > EDIT_FALLBACK else ''}",
        "m.mentions": content["m.mentions"],
        "m.new_content": content,
        "m.relates_to": {"rel_type": "m.replace", "event_id": of},
    }


async def _parts(post: Post) -> list[Part]:
    budget = max(BUDGET - 2 * len(encode(post.mentions)), BUDGET // 4)
    if len(post.text) + len(post.fold.text if post.fold else "") <= MAX_INLINE_RENDER:
        return split(post, budget)
    return await asyncio.to_thread(split, post, budget)


class Outbox:
    """Sends all of an account's room events through one queue."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.queue = SendQueue()
        self._previews: dict[str, asyncio.Task[bool]] = {}
        self._edits: list[str] = []  # The events whose final version is being sent.

    async def send(self, to: Conversation, post: Post, key: str, replaces: str = "") -> str:
        """Send every part of a post, and return the ID of the first."""
        parts: list[Part] = []

        async def first() -> Json:
            # Render just before sending, so that queuing many posts is cheap.
            parts[:] = parts or await _parts(post)
            # Only the first part mentions people, so that they get one notification.
            content = _content(parts[0], post.mentions)
            if preview := self._previews.get(replaces):
                # The preview must not arrive after the final version.
                await asyncio.wait([preview])
            return _edit(replaces, content) if replaces else content

        with self.queue.join(to, post.priority) as ticket:
            if replaces:
                self._edits.append(replaces)
                try:
                    await self._send(ticket, MESSAGE, first, _transaction(key, "edit"))
                finally:
                    self._edits.remove(replaces)
                event = replaces
            else:
                event = await self._post(ticket, first, _transaction(key, 0), post.reply_to)
            for number, part in enumerate(parts[1:], 1):
                await self._post(ticket, _given(_content(part, ())), _transaction(key, number))
        return event

    async def preview(self, to: Conversation, post: Post, replaces: str) -> bool:
        """Edit a streaming message now, or skip the edit. It would be outdated after a wait."""
        if replaces in self._previews or replaces in self._edits:
            return False
        fold = post.fold and replace(post.fold, text=post.fold.text[:BUDGET])
        task = asyncio.create_task(self._preview(to, Post(post.text[:BUDGET], fold), replaces))
        self._previews[replaces] = task
        task.add_done_callback(lambda _: self._previews.pop(replaces))
        return await asyncio.shield(task)

    async def _preview(self, to: Conversation, post: Post, replaces: str) -> bool:
        async def request() -> None:
            edit = _edit(replaces, _content((await _parts(post))[0], ()))
            async with asyncio.timeout(PREVIEW_TIMEOUT):
                await self._connection.send_once(to.room, MESSAGE, edit, secrets.token_hex(16))

        try:
            return await self.queue.send_if_idle(request)
        except (Unavailable, Undeliverable, AccountError, TimeoutError):
            return False

    async def send_file(
        self, to: Conversation, file: File, key: str, priority: Priority = Priority.PERSON
    ) -> None:
        """Upload a file, then queue its message, so that a slow upload does not block the queue."""
        encrypted = (await self._connection.writable(to.room)).encrypted
        if not encrypted:
            # An upload cannot be undone, so do not rely on the cached room state.
            self._connection.rooms.forget(to.room)
            encrypted = (await self._connection.writable(to.room)).encrypted
        content = await upload(self._connection.api, file, encrypt=encrypted)
        if not encrypted and (await self._connection.writable(to.room)).encrypted:
            content = await upload(self._connection.api, file, encrypt=True)
        with self.queue.join(to, priority) as ticket:
            await self._post(ticket, _given(content), _transaction(key, "file"))

    async def react(
        self,
        to: Conversation,
        event: str,
        emoji: str,
        key: str,
        priority: Priority = Priority.PERSON,
    ) -> None:
        """React to an event with an emoji."""
        content = {"m.relates_to": {"rel_type": "m.annotation", "event_id": event, "key": emoji}}
        await self.send_event(to, "m.reaction", content, _transaction(key, "reaction"), priority)

    async def send_event(
        self, to: Conversation, kind: str, content: Json, transaction: str, priority: Priority
    ) -> None:
        """Send one event with exactly this content."""
        with self.queue.join(to, priority) as ticket:
            await self._send(ticket, kind, _given(content), transaction)

    async def close(self) -> None:
        """Cancel the previews in progress. Every other send runs in its caller's task."""
        previews = list(self._previews.values())
        for preview in previews:
            preview.cancel()
        await asyncio.gather(*previews, return_exceptions=True)

    async def _post(
        self, ticket: Ticket, content: Content, transaction: str, reply_to: str = ""
    ) -> str:
        async def placed(thread: str) -> Json:
            return await content() | _relation(thread, reply_to)

        if ticket.thread:
            # If the server rejects the thread's root, send to the room itself.
            with suppress(Undeliverable):
                return await self._send(ticket, MESSAGE, lambda: placed(ticket.thread), transaction)
        return await self._send(ticket, MESSAGE, lambda: placed(""), transaction)

    async def _send(self, ticket: Ticket, kind: str, content: Content, transaction: str) -> str:
        async def request() -> str:
            room = ticket.lane.room
            return await self._connection.send_once(room, kind, await content(), transaction)

        attempt = partial(self.queue.send, ticket, request)
        return await self._connection.api.retry_until_answered(attempt)

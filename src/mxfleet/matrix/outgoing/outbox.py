"""Posts, edits, files and reactions, as events."""

import asyncio
import hashlib
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from mxfleet.core.ports import Undeliverable
from mxfleet.core.values.messages import Conversation, File, Post, Priority
from mxfleet.matrix.api import AccountError, Unavailable, encode
from mxfleet.matrix.connection import Connection
from mxfleet.matrix.fields import Json
from mxfleet.matrix.media import upload
from mxfleet.matrix.outgoing.send_queue import SendQueue, Ticket
from mxfleet.matrix.outgoing.split import BUDGET, Part, split

RENDERED_IN_PLACE = 1000  # Characters. More than that is rendered off the event loop.
EDIT_FALLBACK = 200
PREVIEW_TIMEOUT = 10.0
MESSAGE = "m.room.message"

Content = Callable[[], Awaitable[Json]]  # Makes an event's content when its turn comes.


def _transaction(key: str, part: object) -> str:
    return hashlib.sha256(encode([key, part])).hexdigest()[:40]


def _relation(thread: str, reply_to: str) -> Json:
    """What puts a message in a thread, shows it as a reply, or both."""
    relation: Json = {"m.in_reply_to": {"event_id": reply_to or thread}}
    if thread:
        relation |= {"rel_type": "m.thread", "event_id": thread, "is_falling_back": not reply_to}
    return {"m.relates_to": relation} if thread or reply_to else {}


def _given(content: Json) -> Content:
    async def get() -> Json:
        return content

    return get


def _content(part: Part, mentions: tuple[str, ...]) -> Json:
    # m.text, because clients do not notify for a notice.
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
    if len(post.text) + len(post.fold.text if post.fold else "") <= RENDERED_IN_PLACE:
        return split(post, budget)
    return await asyncio.to_thread(split, post, budget)


class Outbox:
    """Everything that an account sends to rooms goes through here, and so through one queue."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.queue = SendQueue()
        self._previews: dict[str, asyncio.Task[bool]] = {}
        self._edits: Counter[str] = Counter()  # Final versions on their way, by what they replace.

    async def send(self, to: Conversation, post: Post, key: str, replaces: str) -> str:
        """Send every part of a post. The result is the first one's ID."""
        parts: list[Part] = []

        async def first() -> Json:
            # Rendered in its turn, so that a long queue costs nothing up front.
            parts[:] = parts or await _parts(post)
            # Only the first part pings, so that a phone rings once.
            content = _content(parts[0], post.mentions)
            if preview := self._previews.get(replaces):
                await asyncio.wait([preview])  # Or it could land after the final version.
            return _edit(replaces, content) if replaces else content

        with self.queue.join(to, post.priority) as ticket:
            if replaces:
                with self._editing(replaces):
                    await self._send(ticket, MESSAGE, first, _transaction(key, "edit"))
                event = replaces
            else:
                event = await self._post(ticket, first, _transaction(key, 0), post.reply_to)
            for number, part in enumerate(parts[1:], 1):
                await self._post(ticket, _given(_content(part, ())), _transaction(key, number))
        return event

    async def preview(self, to: Conversation, post: Post, replaces: str) -> bool:
        """Edit a growing message now or not at all: by a later slot there is a newer version."""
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

    async def send_file(self, to: Conversation, file: File, key: str, priority: Priority) -> None:
        """Upload a file, then queue its message, so that a slow upload holds nothing up."""
        encrypted = (await self._connection.writable(to.room)).encrypted
        if not encrypted:
            # An upload cannot be taken back, so do not go by what the last sync said.
            self._connection.rooms.forget(to.room)
            encrypted = (await self._connection.writable(to.room)).encrypted
        content = await upload(self._connection.api, file, encrypt=encrypted)
        if not encrypted and (await self._connection.writable(to.room)).encrypted:
            content = await upload(self._connection.api, file, encrypt=True)
        with self.queue.join(to, priority) as ticket:
            await self._post(ticket, _given(content), _transaction(key, "file"))

    async def react(
        self, to: Conversation, event: str, emoji: str, key: str, priority: Priority
    ) -> None:
        """Put an emoji on an event."""
        content = {"m.relates_to": {"rel_type": "m.annotation", "event_id": event, "key": emoji}}
        await self.send_event(to, "m.reaction", content, _transaction(key, "reaction"), priority)

    async def send_event(
        self, to: Conversation, kind: str, content: Json, transaction: str, priority: Priority
    ) -> None:
        """Send one event as it is."""
        with self.queue.join(to, priority) as ticket:
            await self._send(ticket, kind, _given(content), transaction)

    async def close(self) -> None:
        """Cancel the previews on their way. Everything else belongs to its caller's task."""
        previews = list(self._previews.values())
        for preview in previews:
            preview.cancel()
        await asyncio.gather(*previews, return_exceptions=True)

    @contextmanager
    def _editing(self, event: str) -> Iterator[None]:
        self._edits[event] += 1
        try:
            yield
        finally:
            self._edits[event] -= 1
            if not self._edits[event]:
                del self._edits[event]

    async def _post(
        self, ticket: Ticket, content: Content, transaction: str, reply_to: str = ""
    ) -> str:
        async def placed(thread: str) -> Json:
            return await content() | _relation(thread, reply_to)

        if ticket.thread:
            # A server may refuse the thread's root, and the room itself is better than silence.
            with suppress(Undeliverable):
                return await self._send(ticket, MESSAGE, lambda: placed(ticket.thread), transaction)
        return await self._send(ticket, MESSAGE, lambda: placed(""), transaction)

    async def _send(self, ticket: Ticket, kind: str, content: Content, transaction: str) -> str:
        async def request() -> str:
            room = ticket.lane.room
            return await self._connection.send_once(room, kind, await content(), transaction)

        return await self._connection.api.retry_until_answered(
            lambda: self.queue.send(ticket, request)
        )

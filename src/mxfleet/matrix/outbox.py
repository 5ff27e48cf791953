"""Posts, edits, files and reactions, as events."""

import asyncio
import hashlib
import secrets
import time
from contextlib import suppress
from dataclasses import replace

from mxfleet.core.messages import Conversation, File, Post
from mxfleet.core.ports import Undeliverable
from mxfleet.matrix.api import AccountError, RateLimited, Unavailable, encode
from mxfleet.matrix.connection import Connection
from mxfleet.matrix.fields import Json
from mxfleet.matrix.media import upload
from mxfleet.matrix.split import BUDGET, Part, split

RENDERED_IN_PLACE = 1000  # Characters. More than that is rendered off the event loop.
EDIT_FALLBACK = 200
PREVIEW_TIMEOUT = 10.0
PREVIEW_REST = 10.0  # After a rate limit, the allowance that builds up is kept for real messages.


def _transaction(key: str, part: object) -> str:
    return hashlib.sha256(encode([key, part])).hexdigest()[:40]


def _in_thread(to: Conversation) -> Json:
    relation = {
        "rel_type": "m.thread",
        "event_id": to.thread,
        "is_falling_back": True,
        "m.in_reply_to": {"event_id": to.thread},
    }
    return {"m.relates_to": relation}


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
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._previews: dict[str, asyncio.Task[bool]] = {}
        self._no_previews_until = 0.0

    async def send(self, to: Conversation, post: Post, key: str, replaces: str) -> str:
        sent = []
        for number, part in enumerate(await _parts(post)):
            # Only the first part pings, so that a phone rings once.
            content = _content(part, () if number else post.mentions)
            if replaces and not number:
                if preview := self._previews.get(replaces):
                    await asyncio.wait([preview])  # Or it could land after the final version.
                await self._send(to, "m.room.message", _edit(replaces, content), key, "edit")
                sent.append(replaces)
            else:
                sent.append(await self._post(to, content, key, number))
        return sent[0]

    async def preview(self, to: Conversation, post: Post, replaces: str) -> bool:
        if time.monotonic() < self._no_previews_until or replaces in self._previews:
            return False
        fold = post.fold and replace(post.fold, text=post.fold.text[:BUDGET])
        task = asyncio.create_task(self._preview(to, Post(post.text[:BUDGET], fold), replaces))
        self._previews[replaces] = task
        task.add_done_callback(lambda _: self._previews.pop(replaces))
        return await asyncio.shield(task)

    async def _preview(self, to: Conversation, post: Post, replaces: str) -> bool:
        edit = _edit(replaces, _content((await _parts(post))[0], ()))
        try:
            async with asyncio.timeout(PREVIEW_TIMEOUT):
                await self._attempt(to, "m.room.message", edit, secrets.token_hex(16))
        except (Unavailable, Undeliverable, AccountError, TimeoutError):
            return False
        return True

    async def send_file(self, to: Conversation, file: File, key: str) -> None:
        encrypted = (await self._connection.writable(to.room)).encrypted
        if not encrypted:
            # An upload cannot be taken back, so do not go by what the last sync said.
            self._connection.rooms.forget(to.room)
            encrypted = (await self._connection.writable(to.room)).encrypted
        content = await upload(self._connection.api, file, encrypt=encrypted)
        if not encrypted and (await self._connection.writable(to.room)).encrypted:
            content = await upload(self._connection.api, file, encrypt=True)
        await self._post(to, content, key, "file")

    async def react(self, to: Conversation, event: str, emoji: str, key: str) -> None:
        relation = {"rel_type": "m.annotation", "event_id": event, "key": emoji}
        await self._send(to, "m.reaction", {"m.relates_to": relation}, key, "reaction")

    async def close(self) -> None:
        previews = list(self._previews.values())
        for preview in previews:
            preview.cancel()
        await asyncio.gather(*previews, return_exceptions=True)

    async def _post(self, to: Conversation, content: Json, key: str, part: object) -> str:
        if to.thread:
            # A server may refuse the thread's root, and the room itself is better than silence.
            with suppress(Undeliverable):
                return await self._send(to, "m.room.message", content | _in_thread(to), key, part)
        return await self._send(to, "m.room.message", content, key, part)

    async def _send(
        self, to: Conversation, kind: str, content: Json, key: str, part: object
    ) -> str:
        transaction = _transaction(key, part)
        patiently = self._connection.api.patiently
        return await patiently(lambda: self._attempt(to, kind, content, transaction))

    async def _attempt(self, to: Conversation, kind: str, content: Json, transaction: str) -> str:
        try:
            return await self._connection.send_once(to.room, kind, content, transaction)
        except RateLimited as limit:
            self._no_previews_until = time.monotonic() + limit.wait + PREVIEW_REST
            raise

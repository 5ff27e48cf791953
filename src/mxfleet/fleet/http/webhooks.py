"""`POST /hooks/<agent>/<name>`. A 202 means that the call is on disk.

The call goes straight to the inbox, so it is accepted while the agent or its homeserver is down.
"""

import asyncio
import hashlib
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Container, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import repeat, takewhile
from typing import TypeVar

import structlog
from aiohttp import web

from mxfleet.concurrency import retry
from mxfleet.core.ports import Undeliverable
from mxfleet.core.values.agent import Agent, Webhook
from mxfleet.core.webhooks import alertmanager, notifications, payloads
from mxfleet.core.webhooks.alertmanager import Notification
from mxfleet.core.webhooks.incidents import Backlog, Call
from mxfleet.core.webhooks.payloads import LARGEST_BODY, Delivery, Malformed
from mxfleet.fleet.assembly.fleet_context import FleetContext, mask_for
from mxfleet.fleet.assembly.room_lookup import locate
from mxfleet.fleet.http import webhook_auth
from mxfleet.runtime.active_turn import retry_until_stored
from mxfleet.store import alerts as alert_notes
from mxfleet.store import control_requests
from mxfleet.store.database import StoreError
from mxfleet.store.inbox import Full, Inbox
from mxfleet.store.kv import Outdated

# Above this, an agent's webhooks are refused. People's messages are limited by
# `messages_per_minute` instead.
MAX_OPEN_TURNS = 50_000
BODY_TIMEOUT = 30.0
JOIN_TIMEOUT = 5.0  # For an agent that has only just been started or invited.
# How many signed calls are read at once. A signature can be verified only after the whole body.
MAX_UNVERIFIED = 64
MAX_LARGE_BODIES = 2  # Bodies over `LARGEST_BODY` that are held at once. The others wait.

# Headers whose value stays the same when a sender delivers an event again.
_DELIVERY_IDS = (
    *("Idempotency-Key", "Webhook-Id", "X-GitHub-Delivery"),
    *("X-Gitea-Delivery", "X-Forgejo-Delivery", "X-Gogs-Delivery"),
)
_AUTH_HINT = "check the URL, and send its token as `Authorization: Bearer TOKEN`"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "10"}}

T = TypeVar("T")
log = structlog.get_logger()


class _Refused(Exception):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


class WebhookHandler:
    """Authenticates webhook calls and stores them in their agent's inbox."""

    def __init__(self, shared: FleetContext, launched: Container[str]) -> None:
        self._shared = shared
        self._launched = launched
        # An agent's alert state is read and then written, so only one call may do that at a time.
        self._alert_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._unverified: list[asyncio.Timeout] = []  # The oldest is first.
        self._large = asyncio.Semaphore(MAX_LARGE_BODIES)

    async def receive(self, request: web.Request) -> web.Response:
        """Answer one call. A hook that does not exist gets the same answers as a wrong token."""
        try:
            wanted = await self._receive(request)
        except _Refused as refusal:
            status, path, peer = refusal.status, request.path[:150], request.remote
            log.warning("refused a webhook", path=path, peer=peer, status=status, why=refusal)
            return web.Response(status=status, text=f"{refusal}\n", headers=_HEADERS.get(status))
        return web.Response(status=202, text="stored\n" if wanted else "ignored by `when`\n")

    async def _receive(self, request: web.Request) -> bool:
        agent = self._shared.fleet.agents.get(request.match_info["agent"])
        hooks = {hook.name: hook for hook in agent.webhooks} if agent else {}
        hook = hooks.get(request.match_info["name"])
        if webhook_auth.has_token(hook, request.headers, request.query) and agent and hook:
            if hook.kind == "alertmanager":
                return await self._accept_alerts(request, agent, hook)
            return await self._accept(request, agent, hook, await _body(request, LARGEST_BODY))
        if offered := webhook_auth.signatures(request.headers):
            body = await self._unverified_body(request)
            # Not in a thread, where unauthenticated bodies could queue without limit.
            if webhook_auth.is_signed(hook, offered, body) and agent and hook:
                return await self._accept(request, agent, hook, body)
        raise _Refused(401, _AUTH_HINT)

    async def _unverified_body(self, request: web.Request) -> bytes:
        """Read a signed body.

        At the limit the oldest read is aborted, so slow clients cannot block others.
        """
        if len(self._unverified) >= MAX_UNVERIFIED:
            self._unverified.pop(0).reschedule(0)
        try:
            async with asyncio.timeout(None) as timeout:
                self._unverified.append(timeout)
                try:
                    return await _body(request, LARGEST_BODY)
                finally:
                    with suppress(ValueError):
                        self._unverified.remove(timeout)
        except TimeoutError:
            raise _Refused(503, "too many signed calls are arriving; try again") from None

    async def _accept_alerts(self, request: web.Request, agent: Agent, hook: Webhook) -> bool:
        large = LARGEST_BODY < (request.content_length or 0) <= alertmanager.LARGEST_BODY
        async with self._large if large else nullcontext():
            try:
                body = await _body(request, alertmanager.LARGEST_BODY)
            except _Refused as refusal:
                # Report the loss in the room, since nobody reads the sender's log at night.
                if refusal.status == 413:
                    await self._store(agent, self._store_loss(agent, hook))
                raise
            return await self._accept(request, agent, hook, body)

    async def _accept(self, request: web.Request, agent: Agent, hook: Webhook, body: bytes) -> bool:
        """Store an authenticated call. False if the hook's `when` filters it out."""
        data = _valid(await asyncio.to_thread(payloads.parse, body))
        if not payloads.is_wanted(hook, data):
            return False
        if hook.kind == "alertmanager":
            await self._store(agent, self._store_alerts(agent, hook, data))
        else:
            name = _delivery_name(request.headers, body)
            await self._store(agent, self._store_json(agent, hook, data, name))
        return True

    async def _store(self, agent: Agent, storing: Awaitable[None]) -> None:
        try:
            await storing
            if self._shared.database.shared:  # Another launcher may run the agent.
                await control_requests.make(self._shared.database, "resume", [agent.id])
        except Undeliverable as error:
            raise _Refused(503, str(error)) from None
        except Full:
            why = f"the inbox of {agent.id} is full ({MAX_OPEN_TURNS} open turns); try again later"
            raise _Refused(503, why) from None  # Not 429: Alertmanager only retries a 5xx.
        except StoreError as error:
            raise _Refused(503, f"{error}; try again") from None
        # Otherwise the agent reads its inbox when it starts.
        if worker := self._shared.workers.get(agent.id):
            await retry_until_stored(worker.resume)

    async def _store_json(self, agent: Agent, hook: Webhook, data: object, name: str) -> None:
        delivery = await self._delivery(agent, hook)
        turn = await asyncio.to_thread(payloads.json_turn, delivery, data, name)
        await self._inbox(agent).add([turn], {}, delivery.now, limit=MAX_OPEN_TURNS)

    async def _store_loss(self, agent: Agent, hook: Webhook) -> None:
        delivery = await self._delivery(agent, hook)
        await self._inbox(agent).add([alertmanager.too_large(delivery)], {}, delivery.now)

    async def _store_alerts(self, agent: Agent, hook: Webhook, data: object) -> None:
        notification = _valid(await asyncio.to_thread(alertmanager.read, data))
        delivery = await self._delivery(agent, hook)
        async with self._alert_locks[agent.id]:
            while not await self._decide(agent, delivery, notification):
                pass  # Another launcher got one of these alerts at the same moment.
        if count := notification.left_out:
            log.warning("Alertmanager left alerts out", agent=agent.id, hook=hook.name, count=count)

    async def _decide(self, agent: Agent, delivery: Delivery, notification: Notification) -> bool:
        """Store the turns for the alerts.

        False if their state changed meanwhile and nothing was stored.
        """
        keys = await asyncio.to_thread(notifications.keys, delivery, notification)
        memory = await alert_notes.recall(self._shared.database, agent.id, keys)
        known = notifications.Known(memory.posted, memory.undelivered, memory.incidents)
        call = Call(agent, replace(delivery, now=time.time()), await self._backlog(agent, delivery))
        decision = await asyncio.to_thread(notifications.decide, call, notification, known)
        notes = await asyncio.to_thread(alert_notes.as_notes, decision.notes)
        expected = {name: memory.notes.get(name) for name in notes}
        changed = list(decision.incidents.values())
        try:
            await self._inbox(agent).add(
                decision.turns, notes, delivery.now, expected, MAX_OPEN_TURNS, changed
            )
        except Outdated:
            return False
        return True

    async def _backlog(self, agent: Agent, delivery: Delivery) -> Backlog:
        waiting, titles = await alert_notes.waiting(self._shared.database, agent.id, delivery.room)
        backlog = Backlog(waiting=waiting, titles=titles)
        if worker := self._shared.workers.get(agent.id):
            return replace(backlog, capacity=worker.context.chat.capacity(notifications.MAX_WAIT))
        return backlog

    async def _delivery(self, agent: Agent, hook: Webhook) -> Delivery:
        if agent.id in self._shared.fleet.disabled or agent.id not in self._launched:
            raise Undeliverable(f"{agent.id} is disabled, or was not started; start it")
        room, mask = await self._room(agent, hook), mask_for(self._shared.fleet, agent)
        return Delivery(hook, room, time.time(), agent.language, mask)

    async def _room(self, agent: Agent, hook: Webhook) -> str:
        deadline = time.monotonic() + JOIN_TIMEOUT
        pauses = takewhile(lambda _: time.monotonic() < deadline, repeat(0.25))
        return await retry(lambda: locate(self._shared, agent.id, hook.room), Undeliverable, pauses)

    def _inbox(self, agent: Agent) -> Inbox:
        return Inbox(self._shared.database, agent.id, "matrix")


def _delivery_name(headers: Mapping[str, str], body: bytes) -> str:
    """Return an ID for deduplication.

    It is the same for a redelivery if the sender names the event.
    """
    if known := next(filter(None, map(headers.get, _DELIVERY_IDS)), None):
        return _digest(known)
    if chain := headers.get("X-Gitlab-Event-UUID"):  # Shared by events that caused each other.
        return _digest(chain + hashlib.sha256(body).hexdigest())
    return secrets.token_hex(16)


async def _body(request: web.Request, limit: int) -> bytes:
    too_large = _Refused(413, f"the body is over {limit} bytes; send less")
    if (request.content_length or 0) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT):
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > limit:
                    raise too_large
        return bytes(body)
    except TimeoutError:
        raise _Refused(408, f"the body took over {BODY_TIMEOUT:.0f} s; send it again") from None
    except (OSError, web.RequestPayloadError):
        raise _Refused(400, "the body was cut off; send it again") from None


def _valid(parsed: T | Malformed) -> T:
    if isinstance(parsed, Malformed):
        raise _Refused(400, parsed.why)
    return parsed


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()

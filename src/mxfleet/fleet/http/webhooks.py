"""`POST /hooks/<agent>/<name>`. A 202 means that the call is on disk.

It goes straight to the inbox, so it is taken while the agent or its homeserver is down.
"""

import asyncio
import hashlib
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Container, Mapping
from contextlib import nullcontext, suppress
from typing import TypeVar

import structlog
from aiohttp import web

from mxfleet.core.ports import Undeliverable
from mxfleet.core.values.agent import Agent, Webhook
from mxfleet.core.webhooks import alertmanager, payloads
from mxfleet.core.webhooks.alertmanager import Notification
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

# Past this, an agent's webhooks are refused. People's messages are not: `messages_per_minute`
# limits those.
MOST_OPEN_TURNS = 50_000
READING_TIME = 30.0
JOINING_TIME = 5.0  # For an agent that has only just been started or invited.
MOST_UNPROVEN = 64  # Signed calls that are read at once. Until its end, each may be a stranger's.
MOST_LARGE = 2  # Bodies over `LARGEST_BODY` that are held at once. The others wait.

# Headers whose value stays the same when a sender delivers an event again.
_DELIVERY_IDS = (
    *("Idempotency-Key", "Webhook-Id", "X-GitHub-Delivery"),
    *("X-Gitea-Delivery", "X-Forgejo-Delivery", "X-Gogs-Delivery"),
)
_UNPROVEN = "check the URL, and send its token as `Authorization: Bearer TOKEN`"
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "10"}}

T = TypeVar("T")
log = structlog.get_logger()


class _Refused(Exception):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


class Hooks:
    def __init__(self, shared: FleetContext, launched: Container[str]) -> None:
        self._shared = shared
        self._launched = launched
        # What is known of an agent's alerts is read and then written, by one call at a time.
        self._deciding: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._unproven: list[asyncio.Timeout] = []  # The oldest is first.
        self._large = asyncio.Semaphore(MOST_LARGE)

    async def receive(self, request: web.Request) -> web.Response:
        """Answer one call. A hook that does not exist gets the same answers as a wrong token."""
        try:
            wanted = await self._receive(request)
        except _Refused as refusal:
            status, path = refusal.status, request.path[:150]
            log.warning(
                "refused a webhook", path=path, peer=request.remote, status=status, why=refusal
            )
            return web.Response(status=status, text=f"{refusal}\n", headers=_ADVICE.get(status))
        return web.Response(status=202, text="stored\n" if wanted else "ignored by `when`\n")

    async def _receive(self, request: web.Request) -> bool:
        agent = self._shared.fleet.agents.get(request.match_info["agent"])
        hooks = {hook.name: hook for hook in agent.webhooks} if agent else {}
        hook = hooks.get(request.match_info["name"])
        if webhook_auth.has_token(hook, request.headers, request.query) and agent and hook:
            if hook.kind == "alertmanager":
                return await self._take_group(request, agent, hook)
            return await self._take(request, agent, hook, await _body(request, LARGEST_BODY))
        if offered := webhook_auth.signatures(request.headers):
            body = await self._unproven_body(request)
            # Not in a thread, where strangers' bodies would queue without a limit.
            if webhook_auth.is_signed(hook, offered, body) and agent and hook:
                return await self._take(request, agent, hook, body)
        raise _Refused(401, _UNPROVEN)

    async def _unproven_body(self, request: web.Request) -> bytes:
        """At the limit the oldest makes way, so that slow strangers cannot keep a sender out."""
        if len(self._unproven) >= MOST_UNPROVEN:
            self._unproven.pop(0).reschedule(0)
        try:
            async with asyncio.timeout(None) as place:
                self._unproven.append(place)
                try:
                    return await _body(request, LARGEST_BODY)
                finally:
                    with suppress(ValueError):
                        self._unproven.remove(place)
        except TimeoutError:
            raise _Refused(503, "too many signed calls are arriving; try again") from None

    async def _take_group(self, request: web.Request, agent: Agent, hook: Webhook) -> bool:
        large = LARGEST_BODY < (request.content_length or 0) <= alertmanager.LARGEST_BODY
        async with self._large if large else nullcontext():
            try:
                body = await _body(request, alertmanager.LARGEST_BODY)
            except _Refused as refusal:
                if refusal.status == 413:  # Nobody reads the sender's log at night.
                    await self._store(agent, self._store_loss(agent, hook))
                raise
            return await self._take(request, agent, hook, body)

    async def _take(self, request: web.Request, agent: Agent, hook: Webhook, body: bytes) -> bool:
        """Store a call whose token is proven. False if the hook's `when` leaves it out."""
        data = _sound(await asyncio.to_thread(payloads.parse, body))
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
            if self._shared.database.shared:  # The agent may be another launcher's.
                await control_requests.make(self._shared.database, "resume", [agent.id])
        except Undeliverable as error:
            raise _Refused(503, str(error)) from None
        except Full:
            why = f"the inbox of {agent.id} is full ({MOST_OPEN_TURNS} open turns); try again later"
            raise _Refused(503, why) from None  # Not 429: Alertmanager only retries a 5xx.
        except StoreError as error:
            raise _Refused(503, f"{error}; try again") from None
        if worker := self._shared.workers.get(agent.id):  # Else it looks when it comes up.
            await retry_until_stored(worker.resume)

    async def _store_json(self, agent: Agent, hook: Webhook, data: object, name: str) -> None:
        delivery = await self._delivery(agent, hook)
        turn = await asyncio.to_thread(payloads.json_turn, delivery, data, name)
        await self._inbox(agent).add([turn], {}, delivery.now, limit=MOST_OPEN_TURNS)

    async def _store_loss(self, agent: Agent, hook: Webhook) -> None:
        delivery = await self._delivery(agent, hook)
        await self._inbox(agent).add([alertmanager.too_large(delivery)], {}, delivery.now)

    async def _store_alerts(self, agent: Agent, hook: Webhook, data: object) -> None:
        notification = _sound(await asyncio.to_thread(alertmanager.read, data))
        delivery = await self._delivery(agent, hook)
        async with self._deciding[agent.id]:
            while not await self._decide(agent, delivery, notification):
                pass  # Another launcher got one of these alerts at the same moment.
        if count := notification.left_out:
            log.warning("Alertmanager left alerts out", agent=agent.id, hook=hook.name, count=count)

    async def _decide(self, agent: Agent, delivery: Delivery, notification: Notification) -> bool:
        """False if what it went by has changed meanwhile, and nothing was stored."""
        keys = await asyncio.to_thread(alertmanager.keys, delivery.hook.name, notification.alerts)
        known = await alert_notes.recall(self._shared.database, agent.id, keys)
        turns, changes = await asyncio.to_thread(
            alertmanager.decide, delivery, notification, known.posted, known.unheard
        )
        notes = await asyncio.to_thread(alert_notes.as_notes, changes)
        expected = {name: known.notes.get(name) for name in notes}
        try:
            await self._inbox(agent).add(turns, notes, delivery.now, expected, MOST_OPEN_TURNS)
        except Outdated:
            return False
        return True

    async def _delivery(self, agent: Agent, hook: Webhook) -> Delivery:
        if agent.id in self._shared.fleet.disabled or agent.id not in self._launched:
            raise Undeliverable(f"{agent.id} is disabled, or was not started; start it")
        room, mask = await self._room(agent, hook), mask_for(self._shared.fleet, agent)
        return Delivery(hook, room, time.time(), agent.language, mask)

    async def _room(self, agent: Agent, hook: Webhook) -> str:
        deadline = time.monotonic() + JOINING_TIME
        while time.monotonic() < deadline:
            with suppress(Undeliverable):
                return await locate(self._shared, agent.id, hook.room)
            await asyncio.sleep(0.25)
        return await locate(self._shared, agent.id, hook.room)

    def _inbox(self, agent: Agent) -> Inbox:
        return Inbox(self._shared.database, agent.id, "matrix")


def _delivery_name(headers: Mapping[str, str], body: bytes) -> str:
    """The same for each delivery of one event, if the sender says which it is."""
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
        async with asyncio.timeout(READING_TIME):
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > limit:
                    raise too_large
        return bytes(body)
    except TimeoutError:
        raise _Refused(408, f"the body took over {READING_TIME:.0f} s; send it again") from None
    except (OSError, web.RequestPayloadError):
        raise _Refused(400, "the body was cut off; send it again") from None


def _sound(reading: T | Malformed) -> T:
    if isinstance(reading, Malformed):
        raise _Refused(400, reading.why)
    return reading


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()

"""`POST /hooks/<agent>/<name>`. A 202 means that the call is on disk.

It goes straight to the inbox, so it is taken while the agent or its homeserver is down.
"""

import asyncio
import hashlib
import hmac
import secrets
import time
from collections import defaultdict
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import TypeVar

import structlog
from aiohttp import web

from mxfleet.core import alerts, payloads
from mxfleet.core.agent import Agent, Webhook
from mxfleet.core.alerts import Alert
from mxfleet.core.payloads import LARGEST_BODY, Delivery, Malformed
from mxfleet.core.ports import Undeliverable
from mxfleet.fleet.destinations import locate
from mxfleet.fleet.shared import Shared, mask_for
from mxfleet.runtime.task import patiently
from mxfleet.store import alerts as alert_notes
from mxfleet.store import wishes
from mxfleet.store.database import StoreError
from mxfleet.store.inbox import Full, Inbox
from mxfleet.store.notes import Outdated

# Past this, an agent's webhooks are refused. People's messages are not: `messages_per_minute`
# limits those.
MOST_OPEN_TURNS = 50_000
READING_TIME = 30.0
JOINING_TIME = 5.0  # For an agent that has only just been started or invited.

_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "10"}}

T = TypeVar("T")
log = structlog.get_logger()


class _Refused(Exception):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


class Hooks:
    def __init__(self, shared: Shared, launched: Container[str]) -> None:
        self._shared = shared
        self._launched = launched
        # What is known of an agent's alerts is read and then written, by one call at a time.
        self._deciding: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def receive(self, request: web.Request) -> web.Response:
        try:
            await self._take(request, *self._authorize(request))
        except _Refused as refusal:
            status, path = refusal.status, request.path[:150]
            log.warning(
                "refused a webhook", path=path, peer=request.remote, status=status, why=refusal
            )
            return web.Response(status=status, text=f"{refusal}\n", headers=_ADVICE.get(status))
        return web.Response(status=202, text="stored\n")

    def _authorize(self, request: web.Request) -> tuple[Agent, Webhook]:
        """A hook that does not exist gets the same answer as a wrong token."""
        agent = self._shared.fleet.agents.get(request.match_info["agent"])
        hooks = {hook.name: hook for hook in agent.webhooks} if agent else {}
        hook = hooks.get(request.match_info["name"])
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        right = hmac.compare_digest(_digest(token.strip()), _digest(hook.token if hook else ""))
        if not (agent and hook and hook.token and right and scheme.lower() == "bearer"):
            raise _Refused(
                401, "check the URL, and send its token as `Authorization: Bearer TOKEN`"
            )
        return agent, hook

    async def _take(self, request: web.Request, agent: Agent, hook: Webhook) -> None:
        data = _sound(await asyncio.to_thread(payloads.parse, await _body(request)))
        try:
            if hook.kind == "alertmanager":
                await self._store_alerts(agent, hook, data)
            else:
                await self._store_json(agent, hook, data, request.headers.get("Idempotency-Key"))
            if self._shared.database.shared:  # The agent may be another launcher's.
                await wishes.make(self._shared.database, "resume", [agent.id])
        except Undeliverable as error:
            raise _Refused(503, str(error)) from None
        except Full:
            why = f"the inbox of {agent.id} is full ({MOST_OPEN_TURNS} open turns); try again later"
            raise _Refused(503, why) from None  # Not 429: Alertmanager only retries a 5xx.
        except StoreError as error:
            raise _Refused(503, f"{error}; try again") from None
        if worker := self._shared.workers.get(agent.id):  # Else it looks when it comes up.
            await patiently(worker.resume)

    async def _store_json(self, agent: Agent, hook: Webhook, data: object, key: str | None) -> None:
        delivery = await self._delivery(agent, hook)
        name = _digest(key) if key else secrets.token_hex(16)
        turn = await asyncio.to_thread(payloads.json_turn, delivery, data, name)
        await self._inbox(agent).add([turn], {}, delivery.now, limit=MOST_OPEN_TURNS)

    async def _store_alerts(self, agent: Agent, hook: Webhook, data: object) -> None:
        listed = _sound(alerts.read(data))
        delivery = await self._delivery(agent, hook)
        async with self._deciding[agent.id]:
            while not await self._decide(agent, delivery, listed):
                pass  # Another launcher got one of these alerts at the same moment.
        if isinstance(data, dict) and (left_out := data.get("truncatedAlerts")):
            count = str(left_out)[:10]
            log.warning("Alertmanager left alerts out", agent=agent.id, hook=hook.name, count=count)

    async def _decide(self, agent: Agent, delivery: Delivery, listed: Sequence[Alert]) -> bool:
        """False if what it went by has changed meanwhile, and nothing was stored."""
        keys = await asyncio.to_thread(lambda: {alerts.key(delivery.hook.name, a) for a in listed})
        known = await alert_notes.recall(self._shared.database, agent.id, keys)
        turns, changes = await asyncio.to_thread(
            alerts.decide, delivery, listed, known.posted, known.unheard
        )
        notes = alert_notes.as_notes(changes)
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


async def _body(request: web.Request) -> bytes:
    too_large = _Refused(413, f"the body is over {LARGEST_BODY} bytes; send less")
    if (request.content_length or 0) > LARGEST_BODY:
        raise too_large
    try:
        async with asyncio.timeout(READING_TIME):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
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

"""Declines requests for emoji verification, which would otherwise hang for ten minutes."""

import asyncio
import hashlib
import secrets
from collections.abc import Awaitable, Callable
from functools import partial

import structlog

from mxfleet.core.ports import Undeliverable
from mxfleet.core.values.messages import Conversation, Priority
from mxfleet.matrix.api import Api, Refused, path
from mxfleet.matrix.fields import Json, text
from mxfleet.matrix.outgoing.outbox import Outbox

log = structlog.get_logger()

REQUEST = "m.key.verification.request"
START = "m.key.verification.start"  # Older clients begin with this.
CANCEL = "m.key.verification.cancel"
REQUEST_LIFETIME = 600.0  # By the spec.
MAX_TASKS = 20
_WHY = {"code": "m.user", "reason": "This is a bot, which cannot compare emoji."}


def asks_to_verify(event: Json, user: str) -> bool:
    """Return whether a decrypted room event is a request to verify `user`."""
    return (text(event, "content", "msgtype"), text(event, "content", "to")) == (REQUEST, user)


class Decliner:
    """Sends each refusal in a task of its own, so that the sync loop does not wait for it."""

    def __init__(self, api: Api, outbox: Outbox) -> None:
        self._api = api
        self._outbox = outbox
        self._running: set[asyncio.Task[None]] = set()

    def in_room(self, room: str, request: str, tasks: asyncio.TaskGroup) -> None:
        """Decline the request that has this event ID."""
        content = _WHY | {"m.relates_to": {"rel_type": "m.reference", "event_id": request}}
        transaction = hashlib.sha256(f"{CANCEL} {request}".encode()).hexdigest()[:40]
        send, to = self._outbox.send_event, Conversation(room)
        self._start(partial(send, to, CANCEL, content, transaction, Priority.PERSON), tasks)

    def to_device(self, event: Json, tasks: asyncio.TaskGroup) -> None:
        """Decline a to-device event, if it is a request."""
        device, flow = (text(event, "content", name) for name in ("from_device", "transaction_id"))
        if text(event, "type") in (REQUEST, START) and device and flow:
            body = {"messages": {text(event, "sender"): {device: _WHY | {"transaction_id": flow}}}}
            where = path("sendToDevice", CANCEL, secrets.token_hex(16))
            self._start(partial(self._api.call, "PUT", where, body), tasks)

    def _start(self, send: Callable[[], Awaitable[object]], tasks: asyncio.TaskGroup) -> None:
        async def attempt() -> None:
            try:
                await asyncio.wait_for(send(), REQUEST_LIFETIME)
            except (Refused, Undeliverable, TimeoutError) as error:
                log.info("could not decline a verification", why=str(error))

        if len(self._running) < MAX_TASKS:
            task = tasks.create_task(attempt())
            self._running.add(task)
            task.add_done_callback(self._running.discard)

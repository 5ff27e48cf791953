"""Limits on the HTTP server's connections, so that idle or slow clients cannot starve others.

A connection is busy while one of its requests is being handled, and idle otherwise: headers that
have not ended count as idle. Without a token, no request keeps a connection busy for long.
"""

import asyncio
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import cast

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

MAX_CONNECTIONS = 512
IDLE_TIMEOUT = 10.0  # From a connection's start, or its last answer, to the end of its headers.
LINGER = 0.5  # Closing at once with unread data would make the client lose our response.
WARNING_INTERVAL = 60.0

log = structlog.get_logger()


class Connections:
    """Tracks the open connections. At the limit, the one that has been idle longest is closed."""

    def __init__(self) -> None:
        self._open: dict[asyncio.BaseTransport, _Guard] = {}
        self._idle: dict[_Guard, asyncio.TimerHandle] = {}  # The longest idle is first.
        self._next_warning = 0.0

    def guard(self, protocol: Callable[[], asyncio.Protocol]) -> asyncio.Protocol:
        """The protocol for a new connection, which hands it to `protocol` if it is admitted."""
        return _Guard(self, protocol)

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Marks the request's connection as busy while it is handled."""
        guard = self._open.get(request.transport) if request.transport else None
        if not guard:
            return await handler(request)
        self._idle.pop(guard).cancel()
        try:
            return await handler(request)
        finally:
            if guard.transport in self._open:
                self._mark_idle(guard)

    def admit(self, guard: "_Guard") -> bool:
        """Register a new connection, evicting an idle one if needed. False if it is refused."""
        if len(self._open) >= MAX_CONNECTIONS:
            if time.monotonic() >= self._next_warning:
                self._next_warning = time.monotonic() + WARNING_INTERVAL
                log.warning("too many HTTP connections: closing some", limit=MAX_CONNECTIONS)
            evicted = next(iter(self._idle), guard)
            why = f"over {MAX_CONNECTIONS} connections are open; try again"
            self._refuse(evicted, HTTPStatus.SERVICE_UNAVAILABLE, why)
            if evicted is guard:
                return False
        self._open[guard.transport] = guard
        self._mark_idle(guard)
        return True

    def forget(self, guard: "_Guard") -> None:
        """Stop tracking a connection."""
        self._open.pop(guard.transport, None)
        if timer := self._idle.pop(guard, None):
            timer.cancel()

    def _mark_idle(self, guard: "_Guard") -> None:
        guard.unanswered = False
        loop = asyncio.get_running_loop()
        self._idle[guard] = loop.call_later(IDLE_TIMEOUT, self._time_out, guard)

    def _time_out(self, guard: "_Guard") -> None:
        if guard.unanswered:
            why = f"the headers took over {IDLE_TIMEOUT:.0f} s; send the request again"
            self._refuse(guard, HTTPStatus.REQUEST_TIMEOUT, why)
        else:
            self.forget(guard)
            guard.close()

    def _refuse(self, guard: "_Guard", status: HTTPStatus, why: str) -> None:
        self.forget(guard)
        guard.close(
            f"HTTP/1.1 {status.value} {status.phrase}\r\nConnection: close\r\nRetry-After: 1\r\n"
            f"Content-Type: text/plain\r\nContent-Length: {len(why) + 1}\r\n\r\n{why}\n".encode()
        )


class _Guard(asyncio.Protocol):
    """Sits between one transport and aiohttp's protocol, to apply the limits."""

    transport: asyncio.Transport

    def __init__(self, connections: Connections, protocol: Callable[[], asyncio.Protocol]) -> None:
        self._connections = connections
        self._protocol = protocol
        self._inner = asyncio.Protocol()  # Ignores everything, until the connection is admitted.
        self.unanswered = False  # Whether anything has come since the last answer.

    def close(self, response: bytes = b"") -> None:
        if not self.transport.is_closing():
            self.transport.write(response)
            self.transport.write_eof()
        # An orderly close would wait for ever for a client that does not read.
        if self.transport.get_write_buffer_size():
            self.transport.abort()
        self.connection_lost(None)
        asyncio.get_running_loop().call_later(LINGER, self.transport.abort)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if self._connections.admit(self):
            self._inner = self._protocol()
            self._inner.connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.forget(self)
        inner, self._inner = self._inner, asyncio.Protocol()
        inner.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self.unanswered = True
        self._inner.data_received(data)

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

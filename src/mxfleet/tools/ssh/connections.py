"""Keeps one connection to each recently used target for reuse.

A connection that is full, stale or old is retired: it accepts no new command, and closes when its
last command ends. Each connection is owned by a task, so a caller that is cancelled does not affect
other callers that share it.
"""

import asyncio
import resource
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial

from asyncssh import SSHClientConnection

from mxfleet.concurrency import wait_for
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.settings import Target
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say
from mxfleet.tools.ssh.login import NotConnected, log_in

MAX_AGE = 600  # Seconds. This makes a revoked key or certificate stop working soon.
MAX_IDLE = 256  # Each idle connection holds memory and a file descriptor.
STALE_AFTER = 5  # A reused connection is dropped if it opens no channel within this time.


def _idle_limit() -> int:
    """Return `MAX_IDLE`, or a quarter of the files that this process may open if that is less."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return MAX_IDLE if files == resource.RLIM_INFINITY else min(MAX_IDLE, files // 4)


class Link:
    """A shared connection that may still be opening, with a count of its users."""

    def __init__(self) -> None:
        self.users = 0
        self.retired = False
        self.finished = asyncio.Event()
        self._ready = asyncio.Event()
        self._result: SSHClientConnection | Exception = ConnectionAbortedError()

    async def connection(self) -> SSHClientConnection:
        """Wait for the connection, or raise the error that prevented it."""
        await self._ready.wait()
        if isinstance(self._result, Exception):
            raise self._result
        return self._result

    def set_result(self, result: SSHClientConnection | Exception) -> None:
        """Record the result of connecting."""
        self._result = result
        self._ready.set()

    @property
    def usable(self) -> bool:
        """Whether a new command may use this link."""
        if self.retired or not self._ready.is_set():
            return not self.retired
        return not isinstance(self._result, Exception) and not self._result.is_closed()

    def retire(self) -> None:
        """Accept no new commands, and close once the current ones have ended."""
        self.retired = True
        if not self.users:
            self.finished.set()


class Connections:
    """An agent's pool of SSH connections, with one current link for each target."""

    def __init__(self, targets: Mapping[str, Target], mask: Mask, language: Language) -> None:
        self.targets = targets
        self.mask, self.language = mask, language
        self._links: dict[str, Link] = {}
        self._idle: dict[Link, None] = {}  # The one that has been idle longest is first.
        self._max_idle = _idle_limit()
        self._owners: set[asyncio.Task[None]] = set()

    @contextmanager
    def borrow(self, name: str) -> Iterator[tuple[Link, bool]]:
        """Yield the target's link, and whether it was newly created for this caller."""
        link = self._links.get(name)
        fresh = link is None or not link.usable
        if link is None or fresh:
            if link:
                link.retire()
            link = self._links[name] = Link()
            owner = asyncio.create_task(self._own(link, self.targets[name]))
            self._owners.add(owner)
            owner.add_done_callback(partial(self._forget, name, link))
        self._idle.pop(link, None)
        link.users += 1
        try:
            yield link, fresh
        finally:
            link.users -= 1
            if link.retired:
                link.retire()
            elif not link.users:
                self._keep_idle(link)

    async def close(self) -> None:
        """Abort every connection."""
        for owner in self._owners:
            owner.cancel()
        await asyncio.gather(*self._owners, return_exceptions=True)

    def _keep_idle(self, link: Link) -> None:
        self._idle[link] = None
        if len(self._idle) > self._max_idle:
            oldest = next(iter(self._idle))
            del self._idle[oldest]
            oldest.retire()

    def _forget(self, name: str, link: Link, owner: asyncio.Task[None]) -> None:
        link.retire()
        self._owners.discard(owner)
        self._idle.pop(link, None)
        if self._links.get(name) is link:
            del self._links[name]

    async def _own(self, link: Link, target: Target) -> None:
        with ExitStack() as held:
            try:
                connection = await self._connect(target, held)
            except Exception as error:
                link.set_result(error)
                return
            held.callback(connection.abort)
            link.set_result(connection)
            await wait_for(link.finished, MAX_AGE)
            link.retire()
            await link.finished.wait()
            connection.close()

    async def _connect(self, target: Target, held: ExitStack) -> SSHClientConnection:
        if not target.jump:
            return await log_in(target, None, self.mask, self.language)
        jump, fresh = held.enter_context(self.borrow(target.jump))
        tunnel = await self._tunnel(jump, target.jump)
        try:
            return await log_in(target, tunnel, self.mask, self.language)
        except NotConnected as error:
            if fresh or not (error.silent or tunnel.is_closed()):
                raise
        # The connection to the jump host may be stale, so try once more with a new one.
        jump.retire()
        jump, _ = held.enter_context(self.borrow(target.jump))
        tunnel = await self._tunnel(jump, target.jump)
        return await log_in(target, tunnel, self.mask, self.language)

    async def _tunnel(self, jump: Link, name: str) -> SSHClientConnection:
        try:
            return await jump.connection()
        except NotConnected as error:
            raise NotConnected(say.AT_JUMP_HOST(self.language, name=name, why=error.why)) from None

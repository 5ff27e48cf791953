"""Keeps one connection to each target for reuse.

A connection that is full, stale or old is retired: it takes no new command, and closes when its
last one ends. Each is owned by a task, so a caller that gives up harms no other that shares it.
"""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from asyncssh import SSHClientConnection

from mxfleet.core.text.mask import Mask
from mxfleet.core.values.settings import Target
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say
from mxfleet.tools.ssh.login import NotConnected, log_in

MAX_AGE = 600  # So that a key or certificate that is withdrawn stops working soon.


class Link:
    def __init__(self) -> None:
        self.users = 0
        self.retired = False
        self.finished = asyncio.Event()
        self._settled = asyncio.Event()
        self._result: SSHClientConnection | Exception = ConnectionAbortedError()

    async def connection(self) -> SSHClientConnection:
        await self._settled.wait()
        if isinstance(self._result, Exception):
            raise self._result
        return self._result

    def settle(self, result: SSHClientConnection | Exception) -> None:
        if not self._settled.is_set():
            self._result = result
            self._settled.set()

    @property
    def usable(self) -> bool:
        if self.retired or not self._settled.is_set():
            return not self.retired
        return not isinstance(self._result, Exception) and not self._result.is_closed()

    def retire(self) -> None:
        self.retired = True
        if not self.users:
            self.finished.set()


class Connections:
    def __init__(self, targets: Mapping[str, Target], mask: Mask, language: Language) -> None:
        self.targets = targets
        self._mask, self._language = mask, language
        self._links: dict[str, Link] = {}
        self._owners: set[asyncio.Task[None]] = set()

    @contextmanager
    def borrow(self, name: str) -> Iterator[tuple[Link, bool]]:
        """The target's link, and whether it was made for this caller."""
        link = self._links.get(name)
        fresh = link is None or not link.usable
        if link is None or fresh:
            if link:
                link.retire()
            link = self._links[name] = Link()
            owner = asyncio.create_task(self._own(link, self.targets[name]))
            self._owners.add(owner)
            owner.add_done_callback(self._owners.discard)
        link.users += 1
        try:
            yield link, fresh
        finally:
            link.users -= 1
            if link.retired:
                link.retire()

    async def close(self) -> None:
        for owner in self._owners:
            owner.cancel()
        await asyncio.gather(*self._owners, return_exceptions=True)

    async def _own(self, link: Link, target: Target) -> None:
        with ExitStack() as held:
            try:
                connection = await self._connect(target, held)
            except Exception as error:
                link.settle(error)
                return
            held.callback(connection.abort)
            link.settle(connection)
            with suppress(TimeoutError):
                await asyncio.wait_for(link.finished.wait(), MAX_AGE)
            link.retire()
            await link.finished.wait()
            connection.close()

    async def _connect(self, target: Target, held: ExitStack) -> SSHClientConnection:
        if not target.jump:
            return await log_in(target, None, self._mask, self._language)
        jump, fresh = held.enter_context(self.borrow(target.jump))
        tunnel = await self._tunnel(jump, target.jump)
        try:
            return await log_in(target, tunnel, self._mask, self._language)
        except NotConnected as error:
            if fresh or not (error.silent or tunnel.is_closed()):
                raise
        # The fault may lie with a stale connection to the jump host.
        jump.retire()
        jump, _ = held.enter_context(self.borrow(target.jump))
        tunnel = await self._tunnel(jump, target.jump)
        return await log_in(target, tunnel, self._mask, self._language)

    async def _tunnel(self, jump: Link, name: str) -> SSHClientConnection:
        try:
            return await jump.connection()
        except NotConnected as error:
            raise NotConnected(say.AT_JUMP_HOST(self._language, name=name, why=error.why)) from None

"""The fencing token that proves a launcher still owns an agent. Every write checks it."""

import asyncio
import time
from contextlib import suppress

from mxfleet.store.errors import LeaseLost


def now() -> float:
    """Read a monotonic clock that keeps running during suspend, if the system has one."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Fence:
    """One lease's token and local expiry time."""

    def __init__(self, agent: str, token: str, until: float) -> None:
        self.agent = agent
        # It stays in the agent's row of `leases` until another launcher takes over.
        self.token = token
        self.until = until
        self.lost = asyncio.Event()
        self._why = ""
        self._loop = asyncio.get_running_loop()

    def holds(self) -> bool:
        """Return whether the lease is still valid."""
        if now() >= self.until:
            self.lose("it was not renewed in time")
        return not self._why

    def check(self) -> None:
        """Raise `LeaseLost` unless the lease is still valid."""
        if not self.holds():
            raise LeaseLost(f"this launcher's lease on {self.agent} is over: {self._why}")

    def lose(self, why: str) -> None:
        """Mark the lease as permanently lost. Any thread may call this."""
        if not self._why:
            self._why = why
            with suppress(RuntimeError):  # The loop has closed, so nobody waits.
                self._loop.call_soon_threadsafe(self.lost.set)

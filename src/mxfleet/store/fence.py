"""The proof that a launcher still owns an agent, which every write of that agent must show."""

import asyncio
import time
from contextlib import suppress

from mxfleet.store.errors import LeaseLost


def now() -> float:
    """Where the system can, this clock runs on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Fence:
    def __init__(self, agent: str, token: str, until: float) -> None:
        self.agent = agent
        self.token = token  # In the agent's row of `leases`, until somebody else takes it.
        self.until = until
        self.lost = asyncio.Event()
        self._why = ""
        self._loop = asyncio.get_running_loop()

    def holds(self) -> bool:
        if now() >= self.until:
            self.lose("it was not renewed in time")
        return not self._why

    def check(self) -> None:
        if not self.holds():
            raise LeaseLost(f"this launcher's lease on {self.agent} is over: {self._why}")

    def lose(self, why: str) -> None:
        """For good. Any thread may call it."""
        if not self._why:
            self._why = why
            with suppress(RuntimeError):  # The loop has closed, so nobody waits.
                self._loop.call_soon_threadsafe(self.lost.set)

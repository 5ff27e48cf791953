"""Learns an account's rate limit from the homeserver's 429s. It does no IO and reads no clock.

A homeserver limits messages with a token bucket, and a 429 says when the next token is due. The
time between two such moments, divided by the messages accepted between them, is the interval
between tokens. After a 429 we send at that interval for a number of slots, and then as fast as we
can. That either causes another 429, which corrects the interval, or shows that the limit is gone or
the bucket has refilled.
"""

import math
from collections import deque

# Synapse's default `rc_message`. It bounds our estimate until we have a measurement.
DEFAULT_INTERVAL = 5.0
DEFAULT_BURST = 10

PACED_SLOTS = 14  # With a long queue, 1 request in 16 then gets a 429.
FORGET_AFTER_EVENTS = 100  # Events accepted since the last 429.
FORGET_AFTER_SLOTS = 40  # Slots since the last 429. Each counts as at least a second.
MARGIN = 1.005
MAX_IN_FLIGHT = 32
MAX_GUESSED_WAIT = 30.0  # The longest wait, in seconds, after a 429 that gives no delay.


class Pace:
    """Decides when the next event may be sent, and how many may be in flight at once."""

    def __init__(self) -> None:
        self.interval = 0.0
        self._opens = -math.inf  # When the last 429 lets us send again.
        self._sent = 0  # Events accepted since then.
        self._before = (-math.inf, 1)  # `_opens` and `_sent` at the previous 429.
        self._longest_wait = 0.0
        self._accepted: deque[float] = deque(maxlen=DEFAULT_BURST + MAX_IN_FLIGHT)

    def limited(self, now: float) -> bool:
        """Return whether the last 429 is recent enough to still apply."""
        until = self._opens + FORGET_AFTER_SLOTS * max(self.interval, 1)
        return self._sent < FORGET_AFTER_EVENTS and now < until

    def next_slot(self, spare: int = 0) -> float:
        """Return when an event may be sent with `spare` slots left over. Unused slots add up."""
        return self._opens + min(self._sent + spare, PACED_SLOTS) * self.interval * MARGIN

    def window(self, now: float) -> int:
        """Return how many non-urgent events may be in flight while no limit is known.

        The window shrinks to one where Synapse's default burst ends. A flood in many rooms then
        finds the limit with one 429, not one for each room. After that point it grows again.
        """
        recent = sum(at > now - DEFAULT_INTERVAL for at in self._accepted)
        return max(1, abs(recent - DEFAULT_BURST))

    def capacity(self, now: float, seconds: float) -> int:
        """Estimate how many events would be accepted in the next `seconds`.

        Without a recent 429 it assumes Synapse's default, unless more than that has just passed.
        """
        if self.limited(now) and self.interval:
            unused = (now - self._opens) / self.interval + 1 - self._sent
            return max(1, int(min(max(unused, 0), DEFAULT_BURST) + seconds / self.interval))
        refill, recent = (
            seconds / DEFAULT_INTERVAL,
            sum(at > now - seconds for at in self._accepted),
        )
        return int(
            recent if recent > DEFAULT_BURST + refill else max(DEFAULT_BURST - recent, 0) + refill
        )

    def accepted(self, now: float) -> None:
        """Record that the homeserver accepted an event."""
        self._accepted.append(now)
        if now >= self._opens:  # Otherwise it was already in flight when the 429 came.
            self._sent += 1

    def refused(self, now: float, wait: float | None) -> None:
        """Record a 429, and the delay in seconds that it asks for, if any."""
        # The request was already in flight at the last 429, so it shows nothing new.
        if now < self._opens:
            self._opens = max(self._opens, now + (wait or 0))
            return
        if not self.limited(now):
            self.interval, self._longest_wait, self._before = 0.0, 0.0, (-math.inf, 1)
        elif self._sent:
            self._before = self._opens, self._sent
        if wait is None:
            # Back off only while nothing gets through.
            guess = min(self.interval, DEFAULT_INTERVAL) if self._sent else 2 * self._longest_wait
            wait = min(max(1.0, guess), MAX_GUESSED_WAIT)
        self._longest_wait = max(self._longest_wait, wait)
        self._opens, self._sent = now + wait, 0
        self.interval = self._estimate()

    def _estimate(self) -> float:
        """Estimate the interval as the lowest of several upper bounds.

        An estimate that is too low causes a 429, which corrects it.
        """
        (opened, sent), wait = self._before, self._longest_wait
        if opened == -math.inf:
            bounds = [2 * wait, DEFAULT_INTERVAL]
        else:
            measured = (self._opens - opened) / sent
            # The other bounds stop occasional 429s, such as a proxy's, from slowing us
            # indefinitely.
            bounds = [measured, 10 * wait, max(2 * wait, DEFAULT_INTERVAL)]
        if len(self._accepted) >= DEFAULT_BURST:
            # The next token is due one interval after a burst began, however long we were idle.
            bounds.append(self._opens - self._accepted[-DEFAULT_BURST])
        return min(bounds)

"""Learns an account's message rate from the homeserver's 429s. No IO: callers pass the time.

A homeserver limits messages with a token bucket, and a 429 says when the next token is due. The
time between two such moments, divided by the messages accepted between them, is the interval
between tokens. After a 429 we keep to that interval for a number of slots, and then send as fast
as we can. That either draws one more 429, which corrects the interval, or finds that the limit is
gone or the burst has refilled.
"""

import math
from collections import deque

# Synapse's default `rc_message`, which bounds what we guess before anything is measured.
USUAL_INTERVAL = 5.0
USUAL_BURST = 10

PACED_SLOTS = 14  # So that in a long queue, 1 request in 16 draws a 429.
FORGET_AFTER_EVENTS = 100  # Accepted since the last 429.
FORGET_AFTER_SLOTS = 40  # Passed since then, each counted as a second at least.
MARGIN = 1.005
MOST_AT_ONCE = 32
LONGEST_GUESS = 30.0  # Seconds to wait after a 429 that names no time.


class Pace:
    """When the next event may be sent, and how many may be on their way at once."""

    def __init__(self) -> None:
        self.interval = 0.0
        self._opens = -math.inf  # When the last 429 lets us send again.
        self._sent = 0  # Events accepted since then.
        self._before = (-math.inf, 1)  # Those two, as they were at the 429 before it.
        self._longest_wait = 0.0
        self._accepted: deque[float] = deque(maxlen=USUAL_BURST + MOST_AT_ONCE)

    def limited(self, now: float) -> bool:
        """Whether the last 429 is recent enough to go by."""
        until = self._opens + FORGET_AFTER_SLOTS * max(self.interval, 1)
        return self._sent < FORGET_AFTER_EVENTS and now < until

    def next_slot(self, spare: int = 0) -> float:
        """The time from which an event may go and leave `spare` slots. Unused slots add up."""
        return self._opens + min(self._sent + spare, PACED_SLOTS) * self.interval * MARGIN

    def window(self, now: float) -> int:
        """How many events that are not urgent may be on their way while no limit is known.

        It narrows to one where the usual burst ends, so that a storm in many rooms finds a limit
        with one 429 and not with one for each room. Past that point it widens again.
        """
        recent = sum(at > now - USUAL_INTERVAL for at in self._accepted)
        return max(1, abs(recent - USUAL_BURST))

    def accepted(self, now: float) -> None:
        """Note that the homeserver took an event."""
        self._accepted.append(now)
        if now >= self._opens:  # Otherwise it was on its way before the 429 came.
            self._sent += 1

    def refused(self, now: float, wait: float | None) -> None:
        """Note a 429, and the seconds that it asks us to wait if it says."""
        if now < self._opens:  # It was on its way before the last 429 came, and tells nothing new.
            self._opens = max(self._opens, now + (wait or 0))
            return
        if not self.limited(now):
            self.interval, self._longest_wait, self._before = 0.0, 0.0, (-math.inf, 1)
        elif self._sent:
            self._before = self._opens, self._sent
        if wait is None:
            # Back off only while nothing gets through.
            guess = min(self.interval, USUAL_INTERVAL) if self._sent else 2 * self._longest_wait
            wait = min(max(1.0, guess), LONGEST_GUESS)
        self._longest_wait = max(self._longest_wait, wait)
        self._opens, self._sent = now + wait, 0
        self.interval = self._estimate()

    def _estimate(self) -> float:
        """The least of several upper bounds. One that is too low costs a 429, which corrects it."""
        (opened, sent), wait = self._before, self._longest_wait
        if opened == -math.inf:
            bounds = [2 * wait, USUAL_INTERVAL]
        else:
            measured = (self._opens - opened) / sent
            # The others keep stray 429s, such as a proxy's, from slowing us without end.
            bounds = [measured, 10 * wait, max(2 * wait, USUAL_INTERVAL)]
        if len(self._accepted) >= USUAL_BURST:
            # The next token is due one interval after a burst began, however long we were idle.
            bounds.append(self._opens - self._accepted[-USUAL_BURST])
        return min(bounds)

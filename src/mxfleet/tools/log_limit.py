"""Limits how much of the log a child process or a plugin's `print` can fill."""

import contextvars
import threading

import structlog

MOST_LINES = 100  # In each window.
WINDOW = 10.0
LONGEST_LINE = 1000  # Characters that are logged.
LONGEST_MASKED = 65536  # A line is masked before it is cut, so that no half of a secret shows.

log = structlog.get_logger()


class LogLimit:
    """Counts one source's lines, from any thread. A window's end logs how many were dropped."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._lock = threading.RLock()
        self._lines = 0

    def admit(self, lines: int) -> int:
        """How many of these further lines may be logged."""
        with self._lock:
            before, self._lines = self._lines, self._lines + lines
            if lines and not before:
                timer = threading.Timer(WINDOW, contextvars.copy_context().run, [self.report])
                timer.daemon = True
                timer.start()
        return max(min(lines, MOST_LINES - before), 0)

    def report(self) -> None:
        """End the window."""
        with self._lock:
            dropped, self._lines = self._lines - MOST_LINES, 0
        if dropped > 0:
            limit = f"{MOST_LINES} lines in {WINDOW:.0f} s"
            log.warning("dropped log output", source=self._source, lines=dropped, limit=limit)

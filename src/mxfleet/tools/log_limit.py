"""Limits how much of the log a child process or a plugin's `print` can fill."""

import contextvars
import threading

import structlog

MAX_LINES = 100  # The most lines that are logged in each window.
WINDOW = 10.0
MAX_LINE = 1000  # The most characters of a line that are logged.
MAX_MASKED = 65536  # A line is masked before it is cut, so no part of a secret is shown.

log = structlog.get_logger()


class LogLimit:
    """Counts the lines of one source, from any thread.

    At the end of each time window, it logs how many lines were dropped.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        self._lock = threading.RLock()
        self._lines = 0

    def admit(self, lines: int) -> int:
        """Count these new lines, and return how many of them may be logged."""
        with self._lock:
            before, self._lines = self._lines, self._lines + lines
            if lines and not before:
                timer = threading.Timer(WINDOW, contextvars.copy_context().run, [self.report])
                timer.daemon = True
                timer.start()
        return max(min(lines, MAX_LINES - before), 0)

    def report(self) -> None:
        """End the current window, and log how many lines were dropped in it."""
        with self._lock:
            dropped, self._lines = self._lines - MAX_LINES, 0
        if dropped > 0:
            limit = f"{MAX_LINES} lines in {WINDOW:.0f} s"
            log.warning("dropped log output", source=self._source, lines=dropped, limit=limit)

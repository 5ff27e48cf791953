"""Applies the log's limits to what plugins print in a background launcher."""

import io
from collections.abc import Callable

import structlog

from mxfleet.tools.log_limit import MAX_LINE, MAX_MASKED, LogLimit


class LimitedOutput(io.TextIOBase):
    """Masks, shortens and rate-limits each write, then logs it."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._limit = LogLimit("print")

    def write(self, text: str) -> int:
        """Log the text unless it is blank or over the rate limit."""
        if text.strip() and self._limit.admit(1):
            shown = self._mask(text[:MAX_MASKED])[:MAX_LINE]
            structlog.get_logger().info("printed", text=shown.rstrip())
        return len(text)

"""Holds what plugins print in a background launcher to the log's limits."""

import io
from collections.abc import Callable
from typing import TextIO

from mxfleet.tools.log_limit import LONGEST_LINE, LONGEST_MASKED, LogLimit


class LimitedOutput(io.TextIOBase):
    """Passes on to `logged`, which makes one line of the log of each write."""

    def __init__(self, logged: TextIO, mask: Callable[[str], str]) -> None:
        self._logged = logged
        self._mask = mask
        self._limit = LogLimit("print")

    def write(self, text: str) -> int:
        if text.strip() and self._limit.admit(1):
            self._logged.write(self._mask(text[:LONGEST_MASKED])[:LONGEST_LINE])
        return len(text)

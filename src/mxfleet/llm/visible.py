"""Extracts the text that people may see from a stream, wherever its chunks are split."""

from typing import Literal

from mxfleet.llm.answer import fix_surrogates

_OPEN, _CLOSE = "<think>", "</think>"


class Visible:
    """Drops leading whitespace and a leading `<think>` block, and repairs surrogates."""

    def __init__(self) -> None:
        self._state: Literal["start", "thought", "thought ended", "answer"] = "start"
        self._held = ""

    def feed(self, piece: str) -> str:
        """Add a piece of the stream, and return the text that can be shown now."""
        self._held += piece
        if self._state == "start":
            self._held = self._held.lstrip()
            if self._held.startswith(_OPEN):
                self._state = "thought"
            elif not _OPEN.startswith(self._held):
                self._state = "answer"
        if self._state == "thought":
            _, closed, after = self._held.partition(_CLOSE)
            self._held = after if closed else self._held[-len(_CLOSE) :]
            self._state = "thought ended" if closed else "thought"
        if self._state == "thought ended":
            self._held = self._held.lstrip()
            self._state = "answer" if self._held else "thought ended"
        if self._state != "answer":
            return ""
        half_a_pair = "\ud800" <= self._held[-1:] <= "\udbff"
        cut = len(self._held) - half_a_pair
        ready, self._held = self._held[:cut], self._held[cut:]
        return fix_surrogates(ready)

    def rest(self) -> str:
        """Return the text that is still held back when the stream ends."""
        return "" if self._state == "thought" else fix_surrogates(self._held)

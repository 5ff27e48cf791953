"""Picks out of a stream's text what people may see, wherever its chunks happen to be cut."""

from typing import Literal

from mxfleet.llm.answer import whole

_OPEN, _CLOSE = "<think>", "</think>"


class Visible:
    """Drops leading space and a leading `<think>` block, and mends surrogates."""

    def __init__(self) -> None:
        self._place: Literal["start", "thought", "thought ended", "answer"] = "start"
        self._held = ""

    def feed(self, piece: str) -> str:
        self._held += piece
        if self._place == "start":
            self._held = self._held.lstrip()
            if self._held.startswith(_OPEN):
                self._place = "thought"
            elif not _OPEN.startswith(self._held):
                self._place = "answer"
        if self._place == "thought":
            _, closed, after = self._held.partition(_CLOSE)
            self._held = after if closed else self._held[-len(_CLOSE) :]
            self._place = "thought ended" if closed else "thought"
        if self._place == "thought ended":
            self._held = self._held.lstrip()
            self._place = "answer" if self._held else "thought ended"
        if self._place != "answer":
            return ""
        half_a_pair = "\ud800" <= self._held[-1:] <= "\udbff"
        cut = len(self._held) - half_a_pair
        ready, self._held = self._held[:cut], self._held[cut:]
        return whole(ready)

    def rest(self) -> str:
        return "" if self._place == "thought" else whole(self._held)

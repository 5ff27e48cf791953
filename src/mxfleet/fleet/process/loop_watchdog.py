"""Logs what holds the event loop up. All agents share it, so all of them wait meanwhile."""

import asyncio
import sys
import threading
import time
import traceback
from typing import NoReturn

import structlog

BEAT = 0.25
STALL = 0.75
FRAMES = 8

log = structlog.get_logger()


class LoopWatchdog:
    def __init__(self) -> None:
        self.count = 0
        self._due = time.monotonic()

    async def watch(self) -> NoReturn:
        over = threading.Event()
        threading.Thread(target=self._look, args=(threading.get_ident(), over), daemon=True).start()
        try:
            while True:
                self._due = time.monotonic() + BEAT
                await asyncio.sleep(BEAT)
                if (late := time.monotonic() - self._due) > STALL:
                    self.count += 1
                    log.warning("the event loop had stalled, and runs again", seconds=f"{late:.1f}")
        finally:
            over.set()

    def _look(self, loop_thread: int, over: threading.Event) -> None:
        """From a thread, and at once: the loop may never come back to say it."""
        told = 0.0
        while not over.wait(BEAT):
            due, frame = self._due, sys._current_frames().get(loop_thread)
            if frame and due != told and time.monotonic() - due > STALL:
                told, stack = due, traceback.extract_stack(frame, FRAMES)
                place = f"{stack[-1].name} at {stack[-1].filename}:{stack[-1].lineno}"
                log.warning(
                    "the event loop is stalled", held_by=place, stack="".join(stack.format())
                )
            del frame

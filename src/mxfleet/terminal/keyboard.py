"""Where lines come from: a person at a prompt, or a pipe.

Both give None at the end of the input, and raise `Interrupted` on Ctrl-C.
"""

import asyncio
import os
import sys
import termios
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import FileHistory, InMemoryHistory
from prompt_toolkit.input.typeahead import clear_typeahead

LONGEST_LINE = 1 << 20  # Bytes.


class Interrupted(Exception):
    pass


class Keys:
    def __init__(self, history: Path | None, completions: Sequence[str]) -> None:
        if history:
            history.touch(mode=0o600)
        self._main: PromptSession[str] = PromptSession(
            history=FileHistory(history) if history else InMemoryHistory(),
            completer=WordCompleter(list(completions), sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            interrupt_exception=Interrupted,
        )

    async def line(self, prompt: str, *, remember: bool = True) -> str | None:
        session = self._main if remember else PromptSession(interrupt_exception=Interrupted)
        try:
            return await session.prompt_async(
                prompt, handle_sigint=False, set_exception_handler=False
            )
        except EOFError:
            return None

    async def answer(self, question: str) -> str | None:
        # What was typed before the question came is no answer to it.
        clear_typeahead(self._main.input)
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        return await self.line(question, remember=False)


class Pipe:
    def __init__(self) -> None:
        self._held, self._over = b"", False

    async def line(self, prompt: str, *, remember: bool = True) -> str | None:
        while b"\n" not in self._held and not self._over and len(self._held) < LONGEST_LINE:
            chunk = await _read()
            self._held, self._over = self._held + chunk, not chunk
        if not self._held:
            return None
        line, _, self._held = self._held.partition(b"\n")
        return line.decode("utf-8-sig", "replace").removesuffix("\r")

    async def answer(self, question: str) -> str | None:
        if os.isatty(0):
            termios.tcflush(0, termios.TCIFLUSH)
        print(question, end="", file=sys.stderr, flush=True)
        line = None
        try:
            line = await self.line("")
        finally:
            if line is None or not os.isatty(0):
                print(file=sys.stderr)
        return line


Keyboard = Keys | Pipe


async def _read() -> bytes:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    with suppress(OSError):  # A file cannot be waited for, and need not be.
        loop.add_reader(0, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(0)
    with suppress(OSError):
        return os.read(0, 65536)
    return b""

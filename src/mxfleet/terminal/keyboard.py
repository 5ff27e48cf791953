"""Reads lines from an interactive prompt or from a pipe.

Both return None at the end of the input. The prompt raises `Interrupted` on Ctrl-C.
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

MAX_LINE_BYTES = 1 << 20


class Interrupted(Exception):
    """The user pressed Ctrl-C at a prompt."""


class Interactive:
    """Input from a terminal, with line editing, history and completion."""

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
        """Read a line. With `remember`, it is added to the history."""
        session = self._main if remember else PromptSession(interrupt_exception=Interrupted)
        try:
            return await session.prompt_async(
                prompt, handle_sigint=False, set_exception_handler=False
            )
        except EOFError:
            return None

    async def answer(self, question: str) -> str | None:
        """Ask a question and read the answer."""
        # Discard keys typed before the question appeared: they are not an answer to it.
        clear_typeahead(self._main.input)
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        return await self.line(question, remember=False)


class Pipe:
    """Input from plain standard input, with no line editing."""

    def __init__(self) -> None:
        self._buffer, self._at_end = b"", False

    async def line(self, prompt: str, *, remember: bool = True) -> str | None:
        """Read a line without showing the prompt."""
        while not (b"\n" in self._buffer or self._at_end or len(self._buffer) >= MAX_LINE_BYTES):
            chunk = await _read()
            self._buffer, self._at_end = self._buffer + chunk, not chunk
        if not self._buffer:
            return None
        line, _, self._buffer = self._buffer.partition(b"\n")
        return line.decode("utf-8-sig", "replace").removesuffix("\r")

    async def answer(self, question: str) -> str | None:
        """Print a question to standard error and read the answer."""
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


Keyboard = Interactive | Pipe


async def _read() -> bytes:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    with suppress(OSError):  # A regular file cannot be polled, and is always ready.
        loop.add_reader(0, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(0)
    with suppress(OSError):
        return os.read(0, 65536)
    return b""

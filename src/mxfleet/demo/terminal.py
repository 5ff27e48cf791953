"""The demo's input and output: an interactive prompt, or plain streams for a pipe."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

from prompt_toolkit import PromptSession, print_formatted_text
from prompt_toolkit.application import in_terminal
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.formatted_text import FormattedText

from mxfleet.concurrency import in_daemon_thread
from mxfleet.demo.display import Styled, escape, rows, unstyled

MAX_LINE_BYTES = 1 << 20  # The rest of a piped line is dropped. A message holds far less.


class Pipe:
    """Plain streams. Final messages go to standard output, and the rest to standard error."""

    def __init__(self) -> None:
        self.unfinished: Styled = []

    async def read(self, prompt: str) -> str | None:
        """Read a line and echo it after the prompt. Return None at the end of the input."""
        if not (raw := await in_daemon_thread(_read_line)):
            return None
        if line := raw.decode("utf-8-sig", errors="replace").strip():
            print(prompt + escape(line[:200]), file=sys.stderr, flush=True)
        return line

    async def show(self, styled: Styled) -> None:
        """Print a message to standard output."""
        print(unstyled(styled), end="", flush=True)

    async def show_hint(self, styled: Styled) -> None:
        """Print a hint to standard error."""
        print(unstyled(styled), end="", file=sys.stderr, flush=True)


def _read_line() -> bytes:
    # Unbuffered: a daemon thread that holds the buffer's lock would break the interpreter's exit.
    with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as stream:
        line = rest = stream.readline(MAX_LINE_BYTES)
        while len(rest) == MAX_LINE_BYTES and not rest.endswith(b"\n"):
            rest = stream.readline(MAX_LINE_BYTES)
        return line
    return b""


class Prompt:
    """An interactive prompt. Unfinished messages are drawn above it, and printed once final."""

    def __init__(self, completions: Sequence[str]) -> None:
        self.unfinished: Styled = []
        self._session: PromptSession[str] = PromptSession(
            completer=WordCompleter(list(completions), sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            refresh_interval=0.2,
            interrupt_exception=EOFError,
        )

    async def read(self, prompt: str) -> str | None:
        """Read a line. Return None on Ctrl-D or Ctrl-C."""

        def drawn() -> FormattedText:
            above = [] if self._session.app.is_done else self._tail()
            return FormattedText([*above, ("bold", prompt)])

        try:
            line = await self._session.prompt_async(
                drawn, handle_sigint=False, set_exception_handler=False
            )
        except EOFError:
            return None
        return line.strip()

    async def show(self, styled: Styled) -> None:
        """Print text above the prompt, wrapped to the terminal's width."""
        async with in_terminal():
            wrapped = rows(styled, self._session.output.get_size().columns)
            print_formatted_text(FormattedText(chain(*wrapped)), end="", flush=True)

    show_hint = show

    def _tail(self) -> Styled:
        """Return as many of the last unfinished rows as fit on the screen."""
        size = self._session.output.get_size()
        last = rows(self.unfinished, size.columns)[-max(1, size.rows - 2) :]
        return list(chain(*last))


Terminal = Pipe | Prompt

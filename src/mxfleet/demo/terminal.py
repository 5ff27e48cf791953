"""Where lines come from and messages go: a prompt for a person, or plain streams for a pipe."""

import asyncio
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

from prompt_toolkit import PromptSession, print_formatted_text
from prompt_toolkit.application import in_terminal
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.formatted_text import FormattedText

from mxfleet.demo.display import Styled, harmless, rows, unstyled

LONGEST_LINE = 1 << 20  # Bytes of a piped line that are kept. Far less fits a message.


class Pipe:
    """Messages go to standard output once they are final, and all else to standard error."""

    def __init__(self) -> None:
        self.unfinished: Styled = []

    async def read(self, prompt: str) -> str | None:
        loop = asyncio.get_running_loop()
        lines: asyncio.Queue[bytes] = asyncio.Queue()

        def read_one() -> None:
            line = _read_line()
            with suppress(RuntimeError):  # The loop has closed meanwhile.
                loop.call_soon_threadsafe(lines.put_nowait, line)

        # A daemon, since nothing can interrupt its wait when the demo is told to stop.
        threading.Thread(target=read_one, daemon=True).start()
        if not (raw := await lines.get()):
            return None
        if line := raw.decode("utf-8-sig", errors="replace").strip():
            print(prompt + harmless(line[:200]), file=sys.stderr, flush=True)
        return line

    async def show(self, styled: Styled) -> None:
        print(unstyled(styled), end="", flush=True)

    async def tell(self, styled: Styled) -> None:
        print(unstyled(styled), end="", file=sys.stderr, flush=True)


def _read_line() -> bytes:
    # Unbuffered: a daemon thread that holds the buffer's lock would break the interpreter's exit.
    with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as stream:
        line = rest = stream.readline(LONGEST_LINE)
        while len(rest) == LONGEST_LINE and not rest.endswith(b"\n"):
            rest = stream.readline(LONGEST_LINE)
        return line
    return b""


class Prompt:
    """Messages that are still growing are drawn above the prompt, and printed once final."""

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
        async with in_terminal():
            wrapped = rows(styled, self._session.output.get_size().columns)
            print_formatted_text(FormattedText(chain(*wrapped)), end="", flush=True)

    tell = show

    def _tail(self) -> Styled:
        """As many of the last rows as the screen has room for."""
        size = self._session.output.get_size()
        last = rows(self.unfinished, size.columns)[-max(1, size.rows - 2) :]
        return [piece for row in last for piece in row]


Terminal = Pipe | Prompt

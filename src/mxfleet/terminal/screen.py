"""The terminal as a `Chat`. Answers go to standard output, and word of the work to standard error.

It only ever appends, so scrollback and pipes get the same text. Nothing that it is given can act
as a control sequence.
"""

import os
import re
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TextIO

from mxfleet.core.ports import Undeliverable
from mxfleet.core.text import command_parser, markdown
from mxfleet.core.values.messages import Conversation, File, Post, Priority
from mxfleet.runtime.null_chat import NullChat

_BOLD, _DIM, _RED, _GREEN, _PLAIN = (f"\x1b[{code}m" for code in (1, 2, 31, 32, 0))


class Screen(NullChat):
    def __init__(self, *, colour: bool) -> None:
        super().__init__()
        self._colour = colour
        self._streamed = ""  # What has been printed of the message that is growing.
        self._said = ""  # The model's last words between two steps.
        self._status = ""
        self._steps: set[str] = set()
        self.fault: OSError | None = None  # Why answers can no longer be shown.
        self.last = ""  # The latest whole message.

    async def send(self, to: Conversation, post: Post, key: str, *, replaces: str = "") -> str:
        if post.draft is not None:
            return key
        rest = "" if post.text == self._said and not self._streamed else post.text
        if self._streamed and self._streamed in rest:
            before, _, rest = rest.partition(self._streamed)
            self._write(sys.stdout, _harmless(rest))
            rest = before
        self._end_stream()
        self.last = _harmless(markdown.plain(rest.strip()))
        if self.last:
            coloured = self._colour and sys.stdout.isatty()
            self._write(sys.stdout, f"{_styled(self.last) if coloured else self.last}\n")
        if post.fold:
            self._tell_steps(post.fold.text, post.fold.summary)
        if self.fault:  # This ends the turn, so that nothing is approved unseen.
            raise Undeliverable(self.fault.strerror)
        return key

    async def preview(self, to: Conversation, post: Post, replaces: str) -> bool:
        # The last word may yet turn out to be the start of a secret, and be masked.
        draft = post.draft or ""
        whole = draft.endswith("\n")
        settled = draft.rstrip() if whole else "".join(draft.rsplit(maxsplit=1)[:-1])
        if not settled.startswith(self._streamed):
            self._end_stream()
        if settled:
            self._write(sys.stdout, _harmless(settled.removeprefix(self._streamed)))
            self._streamed = settled
            if whole:
                self._said = settled
                self._end_stream()
        elif not post.draft:
            lines = [line for line in post.text.splitlines() if line.strip("` ")]
            self._show_status(markdown.plain(lines[-1]).replace("**", "") if lines else "")
        return True

    async def send_file(
        self, to: Conversation, file: File, key: str, *, priority: Priority = Priority.PERSON
    ) -> None:
        self._write(sys.stdout, f"{_harmless(file.data.decode(errors='replace')).rstrip()}\n")

    @asynccontextmanager
    async def busy(self, where: Conversation) -> AsyncIterator[None]:
        if not self._streamed:
            self._show_status("…")
        try:
            yield
        finally:
            self._show_status("")

    def tell(self, text: str, stream: TextIO | None = None) -> None:
        self._end_stream()
        stream = stream or sys.stderr
        dim, text = self._colour and stream.isatty(), _harmless(text)
        self._write(stream, f"{_DIM}{text}{_PLAIN}\n" if dim else f"{text}\n")

    def new_turn(self) -> None:
        self._said = ""
        self._steps.clear()

    def _tell_steps(self, history: str, summary: str) -> None:
        calls = [line for line in history.splitlines() if line.startswith("- ") and " · " in line]
        if new := [markdown.plain(line) for line in calls if line not in self._steps]:
            self.tell("\n".join([*new, summary]))
        self._steps.update(calls)

    def _end_stream(self) -> None:
        if self._streamed:
            self._streamed = ""
            self._write(sys.stdout, "\n")

    def _show_status(self, line: str) -> None:
        if sys.stderr.isatty() and not self._streamed and line != self._status:
            shown = command_parser.visible(line)[: shutil.get_terminal_size().columns - 2]
            self._status = line
            print(f"\r\x1b[K{shown}", end="", file=sys.stderr, flush=True)

    def _write(self, stream: TextIO, text: str) -> None:
        self._show_status("")
        try:
            print(text, end="", file=stream, flush=True)
        except OSError as error:  # As after `| head`, or on a full disk.
            with Path(os.devnull).open("w") as nowhere:  # Or Python tries again as it exits.
                os.dup2(nowhere.fileno(), stream.fileno())
            if stream is sys.stdout:
                self.fault = error


def _harmless(text: str) -> str:
    return command_parser.visible_lines(text.replace("\r\n", "\n"))


def _styled(text: str) -> str:
    lines, fence, is_diff = [], "", False
    for line in text.split("\n"):
        if not fence and (opening := re.fullmatch("(`{3,})(.*)", line)):
            fence, is_diff, line = opening[1], opening[2] == "diff", f"{_DIM}{line}{_PLAIN}"
        elif fence and line == fence:
            fence, line = "", f"{_DIM}{line}{_PLAIN}"
        elif not fence:
            line = re.sub(r"^\*\*([^*`]+)\*\*", rf"{_BOLD}\1{_PLAIN}", line)
        elif is_diff and line.startswith(("+", "-")):
            line = f"{_GREEN if line[0] == '+' else _RED}{line}{_PLAIN}"
        lines.append(line)
    return "\n".join(lines)

"""Applies carriage returns, backspaces, cursor moves and erases as a terminal would.

A terminal emulator is not used. It would wrap lines at a fixed width, and it could overwrite half
of a secret, after which the other half is not recognised. Here a secret is either replaced
completely or left complete.
"""

import codecs
import re

from mxfleet.core.text.mask import Mask
from mxfleet.tools.text import clean

ROWS = 100  # How far up the cursor can go.
COLUMNS = 1024  # A longer line can be replaced whole, but not edited.
_MAX_HELD = 65_536  # Characters in the rows that can still be changed.
_MAX_LINE = 16_384
_MAX_ESCAPE = 4096

_MOVE = re.compile(r"(\n|\r+|\x08+|\x1b\[[0-9]{0,5}[A-GJK])")
_OPEN_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x08\x1b\r\n]*|[ -/]*)")


class Stream:
    """The cursor of one output stream.

    Streams share the finished `rows`. Each has its own unfinished line, so that the other stream
    cannot split a secret.
    """

    def __init__(self, rows: list[str], mask: Mask) -> None:
        self._rows, self._mask = rows, mask
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._escape = ""  # The start of an escape sequence whose end has not arrived.
        self._open = ""
        self._bar, self._bar_is_whole = "", True  # The open line when the cursor last went back.
        self._up = self._column = 0
        self._unchecked = False  # New text may have completed a multi-line secret.

    def feed(self, data: bytes) -> str:
        """Draw the data, and return the text that has scrolled out of the cursor's reach."""
        text, self._escape = self._escape + self._decoder.decode(data), ""
        start = text.rfind("\x1b", -_MAX_ESCAPE)
        if start >= 0 and _OPEN_ESCAPE.fullmatch(text, start):
            text, self._escape = text[:start], text[start:]
        self._up, self._unchecked = min(self._up, len(self._rows)), True
        first, newline, text = text.replace("\r\n", "\n").partition("\n")
        self._draw(first)
        if newline:
            self._new_line()
        if not self._up and not _has_any(text, "\r\b\x1b"):  # This is much faster for large output.
            *lines, text = clean(text).rsplit("\n", ROWS + 1)
            self._rows += lines
        self._draw(text)
        return self._scroll()

    def rest(self, *, finished: bool) -> str:
        """Return the unfinished line."""
        line = self._open + ("\ufffd" if self._decoder.getstate()[0] else "")
        if not (finished or self._up) and self._column < len(line):
            line = self._masked_at_cursor(line)
        return line.rstrip(" ") if self._bar else line

    def bar(self) -> str:
        """Return the last state of a progress bar that is known to be complete."""
        return self._bar if self._bar_is_whole else self._mask.unfinished(self._bar)

    def mask_row(self, rows: list[str]) -> None:
        """In a copy of the rows, mask a secret of which only the start has been drawn."""
        if 0 < self._up <= len(rows):
            rows[-self._up] = self._masked_at_cursor(rows[-self._up])

    def _masked_at_cursor(self, line: str) -> str:
        if self._mask(line) != line:
            return self._mask.unfinished(line)
        return self._mask.unfinished(line[: self._column]) + line[self._column :]

    def _draw(self, text: str) -> None:
        for at, part in enumerate(_MOVE.split(text) if _has_any(text, "\n\r\b\x1b") else [text]):
            if at % 2:
                self._move(part)
            elif part := clean(part):
                self._column = self._replace(self._column, self._column + len(part), part)

    def _mask_across_rows(self) -> None:
        """Mask multi-line secrets now, because an edit to one line would expose the others."""
        self._unchecked = False
        text = "\n".join([*self._rows[-ROWS:], self._open])
        masked = self._mask(text)
        if lost := text.count("\n") - masked.count("\n"):
            old, new = text.split("\n"), masked.split("\n")
            at = next((n for n, line in enumerate(new) if line != old[n]), 0) + 1
            new[at:at] = [""] * lost  # Cursor moves still count the secret's rows.
            self._rows[-ROWS:], self._open = new[:-1], new[-1]

    def _move(self, code: str) -> None:
        if self._unchecked and code != "\n":
            self._mask_across_rows()
        number = int(code[2:-1] or 0) if code[0] == "\x1b" else len(code)
        count, column = max(1, number), self._column
        match code[-1]:
            case "\n":
                self._new_line()
            case "\r":
                self._go(0, 0)
            case "\b" | "D":
                self._go(0, column - count)
            case "C":
                self._go(0, min(column + count, max(column, COLUMNS)))
            case "G":
                self._go(0, min(count - 1, COLUMNS))
            case "A" | "F":
                self._go(count, min(column, COLUMNS) if code[-1] == "A" else 0)
            case "B" | "E":
                self._go(-count, min(column, COLUMNS) if code[-1] == "B" else 0)
            case "K":
                self._erase(number)
            case "J" if number == 0:  # Clearing the whole screen would only lose output.
                self._erase(0)
                if self._up:
                    self._rows[-self._up :], self._open = [], self._line()
                    self._up = 0

    def _new_line(self) -> None:
        if self._up:
            self._up -= 1
        else:
            self._rows.append(self._open.rstrip(" ") if self._bar else self._open)
            self._open = self._bar = ""
            self._unchecked = True
        self._column = 0

    def _go(self, up: int, column: int) -> None:
        if column < self._column and self._column >= len(self._open) > 0 and not self._up:
            self._bar, self._bar_is_whole = self._open, column <= 0
        self._up = max(0, min(self._up + up, len(self._rows), ROWS))
        self._column = max(0, column)

    def _erase(self, mode: int) -> None:
        length = len(self._line())
        if mode == 1 and self._column < length - 1:
            self._replace(0, self._column + 1, " " * (self._column + 1))
        elif mode or self._column < length:
            self._replace(0 if mode else self._column, length, "")

    def _line(self) -> str:
        return self._rows[-self._up] if self._up else self._open

    def _replace(self, start: int, end: int, text: str) -> int:
        """Put the text in place of these columns, and return the column after it."""
        line = self._line()
        head, old, tail = line[:start], line[start:end], line[end:]
        if old and old != text and (head or tail) and not self._can_cut(head, old, tail):
            head, tail = (line if start else ""), ""
        elif start > len(line):
            head = line.ljust(min(start, COLUMNS))
        if self._up:
            self._rows[-self._up] = head + text + tail
        else:
            self._open = head + text + tail
        return len(head) + len(text)

    def _can_cut(self, head: str, old: str, tail: str) -> bool:
        line, mask = head + old + tail, self._mask
        if len(line) > COLUMNS:
            return False
        masked = mask(line)
        return masked == line or masked == mask(head) + mask(old) + mask(tail)

    def _scroll(self) -> str:
        rows, part = self._rows, ""
        keep = min(ROWS, len(rows))
        if len(self._open) > _MAX_LINE:
            keep, part, self._open, self._bar, self._column = 0, self._open, "", "", 0
        held = sum(map(len, rows[len(rows) - keep :]))
        while held > _MAX_HELD:
            held -= len(rows[-keep])
            keep -= 1
        gone, rows[:] = rows[: len(rows) - keep], rows[len(rows) - keep :]
        self._up = min(self._up, keep)
        return "\n".join([*gone, part])


def _has_any(text: str, controls: str) -> bool:
    return any(each in text for each in controls)

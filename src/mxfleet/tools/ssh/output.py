"""Collects a command's output in bounded memory, cleaning it as it arrives."""

from mxfleet.core.text.mask import Mask
from mxfleet.tools.ssh.screen import Stream
from mxfleet.tools.text import MARGIN, Ends

EDGE = 2 * MARGIN  # Every host keeps this many bytes of each end, regardless of the other hosts.


class Output:
    """One host's stdout and stderr, merged. If it is too long, the middle is dropped."""

    def __init__(self, extra: int, mask: Mask) -> None:
        """Keep up to `extra` bytes more than the two ends."""
        self._head_size, self._mask = EDGE + max(0, extra), mask
        self._rows: list[str] = []
        self._stdout, self._stderr = Stream(self._rows, mask), Stream(self._rows, mask)
        self._head, self._tail = bytearray(), bytearray()
        self._missing = 0
        self.received = 0

    def add(self, data: bytes, *, stderr: bool = False) -> None:
        """Add bytes that the command has written."""
        self.received += len(data)
        data = (self._stderr if stderr else self._stdout).feed(data).encode()
        if not self._tail:
            space = self._head_size - len(self._head)
            self._head += data[:space]
            data = data[space:]
        self._tail += data
        self._missing += max(0, len(self._tail) - EDGE)
        del self._tail[:-EDGE]

    def so_far(self) -> Ends:
        """Return the two ends, with complete lines only. It is fast for output of any size."""
        bars = [self._stdout.bar(), self._stderr.bar()]
        last = self._screen(finished=False) + "".join(f"{bar}\n" for bar in bars if bar)
        missing = len(self._head) + self._missing + len(self._tail) - 2 * EDGE
        if missing <= 0:
            return self._ends(self._head + self._tail, 0, b"", last, finished=False)
        tail = (self._head[-EDGE:] + self._tail)[-EDGE:]
        return self._ends(self._head[:EDGE], missing, tail, last, finished=False)

    def whole(self, *, finished: bool) -> Ends:
        """Return all the kept output. Unless the command `finished`, it may end inside a secret."""
        rests = [each.rest(finished=finished) for each in (self._stdout, self._stderr)]
        if all(rests) and not finished:
            rests[0] = self._mask.unfinished(rests[0])
        last = self._screen(finished=finished) + "\n".join(filter(None, rests))
        return self._ends(self._head, self._missing, self._tail, last, finished=finished)

    def _screen(self, *, finished: bool) -> str:
        rows = self._rows.copy()
        if not finished:
            self._stdout.mask_row(rows)
            self._stderr.mask_row(rows)
        return "".join(f"{row}\n" for row in rows)

    def _ends(
        self, head: bytearray, missing: int, tail: bytes | bytearray, last: str, *, finished: bool
    ) -> Ends:
        end = (tail if missing else head + tail).decode(errors="ignore") + last
        end = (self._mask(end) if finished else self._mask.unfinished(end)).rstrip("\n")
        if missing:
            return Ends.around_gap(head.decode(errors="ignore"), missing, end, self._mask)
        return Ends(end.encode())

"""Makes outside text fit to show. The order is always: clean, mask, cut.

Cleaning comes first because a colour code can sit inside a secret, and cutting comes last because
half a secret is no longer recognised.
"""

import re
import zlib
from dataclasses import dataclass

from mxfleet.core.text.mask import Mask
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say

MAX_RESULT = 32_000  # Bytes, for any tool but SSH.
MARGIN = 8192  # Bytes given up beside a cut that had to be made before masking.

_UNSEEN = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]?|[\]PX^_][^\x07\x1b\n]*|[ -/]*[0-~]?)"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e"
    r"\u2066-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f]+"
)
_RETURNS = re.compile(r"\r{2,}")
_OVERWRITTEN = re.compile(r"^.*\r(?=[^\n])", re.MULTILINE)
_PLAIN_ASCII = bytes([9, 10, *range(32, 127)])


def clean(text: str) -> str:
    """What a terminal would leave visible. A last `\\r` stays, since more may yet overwrite."""
    if text.isascii() and not text.encode().translate(None, _PLAIN_ASCII):
        return text  # Many times quicker than the search below, which matters in a flood.
    text = _UNSEEN.sub("", text)
    if "\r" in text:
        text = _OVERWRITTEN.sub("", _RETURNS.sub("\r", text)).replace("\r\n", "\n")
    return text


@dataclass(frozen=True)
class Ends:
    """A clean, masked text in UTF-8: all in `head`, unless bytes are `missing` before a `tail`."""

    head: bytes
    missing: int = 0
    tail: bytes = b""

    @staticmethod
    def around_gap(head: str, missing: int, tail: str, mask: Mask) -> "Ends":
        """Mask two clean ends, and drop what could be part of a secret that ran into the gap."""
        first, last = mask(head).encode(), mask(tail).encode()
        missing += min(len(first), MARGIN) + min(len(last), MARGIN)
        return Ends(first[:-MARGIN], missing, last[MARGIN:])

    def fit(self, size: int, lines: int | None = None) -> "Ends":
        if not self.missing and len(self.head) <= size and self.head.count(b"\n") < (lines or size):
            return self
        first, last = self.head, self.tail if self.missing else self.head
        # The end gets what the start leaves over, and more lines: that is where errors are.
        first = first[: max(size // 2, size - len(last))]
        if lines:
            first = b"\n".join(first.split(b"\n")[: lines // 3])
        if not self.missing:
            last = last[len(first) :]
        last = last[max(0, len(last) - (size - len(first))) :]
        if lines:
            last = b"\n".join(last.split(b"\n")[-(lines - lines // 3 - 1) :])
        first, last = _whole_lines(self, first, last)
        total = len(self.head) + self.missing + len(self.tail)
        return Ends(first, total - len(first) - len(last), last)

    def checksum(self) -> str:
        return f"{zlib.crc32(self.tail, zlib.crc32(self.head)):08x}"

    def text(self, language: Language, checksum: str = "") -> str:
        head, tail = (each.decode(errors="ignore") for each in (self.head, self.tail))
        if not self.missing:
            return head + tail
        note = say.LEFT_OUT_WITH_CHECKSUM if checksum else say.LEFT_OUT
        parts = head, note(language, count=self.missing, checksum=checksum), tail
        return "\n".join(filter(None, parts))


def _whole_lines(source: Ends, first: bytes, last: bytes) -> tuple[bytes, bytes]:
    """Move each cut to a line's end, where that costs little."""
    if not source.head.startswith(b"\n", len(first)):
        end = first.rfind(b"\n", max(0, len(first) - 200))
        first = first[:end] if end > 0 else first
    if not (source.tail or source.head).endswith(b"\n" + last):
        last = last[last.find(b"\n", 0, min(200, len(last) - 1)) + 1 :]
    return first, last


def result_text(text: str, mask: Mask, language: Language) -> str:
    """A tool's whole answer, as a model or a room may have it."""
    edge = 4 * MAX_RESULT
    if len(text) > 2 * edge:
        missing = len(text[edge:-edge].encode(errors="replace"))
        ends = Ends.around_gap(clean(text[:edge]), missing, clean(text[-edge:]), mask)
    else:
        ends = Ends(mask(clean(text)).encode())
    return ends.fit(MAX_RESULT).text(language).rstrip("\r")


def cause(error: BaseException, mask: Mask) -> str:
    """An error in a few words, for a sentence or the log. A server may have chosen them."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens on that port"  # "Refused" is the gate's word.
    words = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(mask(clean(words)).split())[:200]

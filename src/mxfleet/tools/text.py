"""Makes untrusted text safe to show. The order is always: clean, mask, cut.

Cleaning comes first because a colour code can be inside a secret. Cutting comes last because half a
secret is no longer recognised.
"""

import re
import zlib
from dataclasses import dataclass

from mxfleet.core.text.mask import Mask
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say

MAX_RESULT = 32_000  # Bytes, for any tool but SSH.
MARGIN = 8192  # Bytes that are dropped next to a cut that had to be made before masking.

_INVISIBLE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]?|[\]PX^_][^\x07\x1b\n]*|[ -/]*[0-~]?)"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e"
    r"\u2066-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f]+"
)
_RETURNS = re.compile(r"\r{2,}")
_OVERWRITTEN = re.compile(r"^.*\r(?=[^\n])", re.MULTILINE)
_PLAIN_ASCII = bytes([9, 10, *range(32, 127)])


def clean(text: str) -> str:
    """Return what a terminal would show.

    A final `\\r` is kept, because later text may still overwrite the line.
    """
    if text.isascii() and not text.encode().translate(None, _PLAIN_ASCII):
        return text  # This is much faster than the regexes below, which matters for large output.
    text = _INVISIBLE.sub("", text)
    if "\r" in text:
        text = _OVERWRITTEN.sub("", _RETURNS.sub("\r", text)).replace("\r\n", "\n")
    return text


@dataclass(frozen=True)
class Ends:
    """The start and the end of a cleaned, masked text, in UTF-8.

    If no bytes are `missing`, the whole text is in `head`.
    """

    head: bytes
    missing: int = 0
    tail: bytes = b""

    @staticmethod
    def around_gap(head: str, missing: int, tail: str, mask: Mask) -> "Ends":
        """Mask two cleaned ends of a text.

        The bytes next to the gap are dropped, because they could be part of a secret that continues
        into it.
        """
        first, last = mask(head).encode(), mask(tail).encode()
        missing += min(len(first), MARGIN) + min(len(last), MARGIN)
        return Ends(first[:-MARGIN], missing, last[MARGIN:])

    def fit(self, size: int, lines: int | None = None) -> "Ends":
        """Cut out the middle, so that at most `size` bytes and `lines` lines remain."""
        if not self.missing and len(self.head) <= size and self.head.count(b"\n") < (lines or size):
            return self
        first, last = self.head, self.tail if self.missing else self.head
        # The end gets the bytes that the start does not use, and more lines, because errors are
        # usually there.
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
        """A short hash of the kept bytes, which tells different outputs apart."""
        return f"{zlib.crc32(self.tail, zlib.crc32(self.head)):08x}"

    def text(self, language: Language, checksum: str = "") -> str:
        """Join the two ends, with a note that says how many bytes were left out."""
        head, tail = (each.decode(errors="ignore") for each in (self.head, self.tail))
        if not self.missing:
            return head + tail
        note = say.LEFT_OUT_WITH_CHECKSUM if checksum else say.LEFT_OUT
        parts = head, note(language, count=self.missing, checksum=checksum), tail
        return "\n".join(filter(None, parts))


def _whole_lines(source: Ends, first: bytes, last: bytes) -> tuple[bytes, bytes]:
    """Move each cut to a line boundary, if one is near."""
    if not source.head.startswith(b"\n", len(first)):
        end = first.rfind(b"\n", max(0, len(first) - 200))
        first = first[:end] if end > 0 else first
    if not (source.tail or source.head).endswith(b"\n" + last):
        last = last[last.find(b"\n", 0, min(200, len(last) - 1)) + 1 :]
    return first, last


def result_text(text: str, mask: Mask, language: Language) -> str:
    """Clean, mask and cut a tool's result, so that it can go to a model or a room."""
    edge = 4 * MAX_RESULT
    if len(text) > 2 * edge:
        missing = len(text[edge:-edge].encode(errors="replace"))
        ends = Ends.around_gap(clean(text[:edge]), missing, clean(text[-edge:]), mask)
    else:
        ends = Ends(mask(clean(text)).encode())
    return ends.fit(MAX_RESULT).text(language).rstrip("\r")


def cause(error: BaseException, mask: Mask) -> str:
    """Describe an error in a few words. It is masked, because a server may have written it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens on that port"  # The word "refused" is reserved for the gate.
    message = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(mask(clean(message)).split())[:200]

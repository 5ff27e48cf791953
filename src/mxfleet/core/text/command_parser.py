"""Reads a `!command` and its arguments as people type them, on phones too."""

import re
import shlex
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from mxfleet.core.text import inline_code

COMMAND_NAME = re.compile(r"[^\W\d_][\w-]*")
YES = ("y", "yes", "s", "si", "sí")

_COMMAND = re.compile(rf"!({COMMAND_NAME.pattern})(?:\s+(.*))?", re.DOTALL)
_PHONE_PUNCTUATION = str.maketrans(
    dict.fromkeys("“”„«»", '"')
    | dict.fromkeys("‘’‚", "'")
    | dict.fromkeys("\u00a0\u202f\u2007\u2009", " ")
    | {"—": "--", "–": "-"}
)
_NUMBER = re.compile(r"0*(\d+)")
_JOINERS = "\u200c\u200d"  # Invisible, but ordinary Persian words and emoji need them.


@dataclass(frozen=True)
class TypedCommand:
    """A `!command` as typed: its name in lower case, and the rest of the message."""

    name: str
    args: str


def fix_punctuation(text: str) -> str:
    """Undo what a phone's keyboard does to quotes, dashes and spaces."""
    return text.translate(_PHONE_PUNCTUATION)


def read_command(text: str) -> TypedCommand | None:
    """Parse a text as a command, even if it is formatted as code. None if it is not one."""
    found = _COMMAND.fullmatch(inline_code.unwrap(text).strip())
    return TypedCommand(found[1].lower(), fix_punctuation(found[2] or "")) if found else None


def split(text: str) -> list[str] | None:
    """Split like a shell, except that a lone apostrophe is text. None if a quote is left open."""
    before, apostrophe, after = text.rpartition("'")
    within_words = re.sub(r"(?<=\w)'(?=\w)", r"\\'", text)
    for attempt in (text, within_words, f"{before}\\'{after}") if apostrophe else (text,):
        try:
            return shlex.split(attempt)
        except ValueError:
            continue
    return None


def is_hidden(character: str) -> bool:
    """Whether a character is invisible or a control, and so could disguise a line."""
    category = unicodedata.category(character)
    return category in ("Cc", "Cf", "Cs", "Zl", "Zp") and character not in _JOINERS


def visible(text: str) -> str:
    """Replace the text's hidden characters with escapes that can be read."""
    if text.isprintable():
        return text
    return "".join(ascii(each)[1:-1] if is_hidden(each) else each for each in text)


def visible_lines(text: str) -> str:
    """Like `visible`, but keep line breaks and tabs."""
    parts = re.split(r"([\n\t])", text)
    return "".join(part if part in "\n\t" else visible(part) for part in parts)


def closest(word: str, known: Iterable[str]) -> str | None:
    """Return the most similar known name, but never one that contains different numbers."""
    word = word.lower()[:100]
    numbers = _NUMBER.findall(word)
    alike = [each for each in known if not numbers or _NUMBER.findall(each) in ([], numbers)]
    return next(iter(get_close_matches(word, alike, n=1)), None)


def one_line(text: str, limit: int) -> str:
    """The text on one line, with hidden characters shown, and cut to `limit` characters."""
    line = " ".join(text.split())
    return visible(line[:limit]) + ("…" if len(line) > limit else "")

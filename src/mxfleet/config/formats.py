"""Readers for values that have a form of their own: rooms, URLs, regexes, paths and names."""

import os
import re
import warnings
from pathlib import Path
from urllib.parse import urlsplit

from mxfleet.config.fields import Field
from mxfleet.core.planning.chat_commands import BUILT_IN_COMMANDS
from mxfleet.core.text.command_parser import COMMAND_NAME

SERVER = r"(?:[A-Za-z0-9.-]+|\[[0-9A-Fa-f:.]+\])(?::[0-9]{1,5})?"
NAME = re.compile(r"\w[\w.-]{0,63}")


def room(field: Field) -> str:
    what = 'a room\'s alias or ID in quotes, such as "#ops:example.org"'
    return field.matching(rf"#[^\s:]+:{SERVER}|![^\s,]+", what)


def rooms(field: Field) -> tuple[str, ...]:
    return tuple(map(room, field.each()))


def url(field: Field, example: str) -> str:
    what = f"a URL such as {example}"
    text = field.matching(r"(?i)https?://[^\s#]+", what)
    try:
        parts = urlsplit(text)
        if not parts.hostname or parts.port == 0:
            field.expected(what)
    except ValueError:
        field.expected(what)
    return text


def regex(field: Field) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings():
            # Python only warns of [[:alpha:]], and then reads it as something else.
            warnings.simplefilter("error", FutureWarning)
            return re.compile(field.required("a regex"))
    except (re.error, FutureWarning, OverflowError, RecursionError) as error:
        field.fault(f"is not a valid regex ({error}); mend it, in Python's syntax")
        return re.compile("")


def path(field: Field) -> Path:
    """Absolute, whether or not anything is there."""
    beside = (field.reading.folder / field.node.file).parent
    written = os.path.expanduser(field.required("a path").strip())  # noqa: PTH111 (never raises)
    return Path(os.path.realpath(beside / written))


def existing(field: Field, *, folders_too: bool = False) -> Path:
    found = path(field)
    if not os.access(found, os.R_OK):
        # A variable may hold the key itself where its path was wanted.
        shown = "the file" if re.search("PRIVATE KEY|.{200}", field.text(), re.DOTALL) else found
        field.fault(f"{shown} is missing or unreadable; give a path, relative to this file")
    elif found.is_dir() and not folders_too:
        field.fault(f"{found} is a folder; name a file")
    return found


def named(field: Field, pattern: re.Pattern[str] = NAME) -> dict[str, Field]:
    """The entries of a mapping whose keys the operator chooses."""
    entries = field.entries()
    seen = set()
    for name, entry in entries.items():
        if not pattern.fullmatch(name):
            entry.fault("cannot be a name; use up to 64 letters, digits, _ and -")
        elif name.lower() in seen:
            entry.fault("differs from another name only in letter case; rename one")
        seen.add(name.lower())
    return entries


def command_name(field: Field, written: str) -> str:
    name = written.strip().removeprefix("!").lower()
    if not COMMAND_NAME.fullmatch(name):
        field.fault("a command's name is one word that starts with a letter; rename it")
    elif name in BUILT_IN_COMMANDS:
        field.fault(f"!{name} is a built-in command; choose another name")
    return name


def token(field: Field) -> str:
    """A secret that travels in an HTTP header, or "" if there is none."""
    text = field.text().strip()
    if not re.fullmatch("[!-~]*", text):
        field.expected("a token, with no spaces and only ASCII characters")
    return text

"""Types for text with a special format: rooms, URLs, regexes, paths, tokens and commands."""

import os
import re
import warnings
from pathlib import Path
from urllib.parse import urlsplit

from mxfleet.config.keys.declare import Type, value_type
from mxfleet.config.keys.types import SCALAR, list_of, matching
from mxfleet.config.parsing.fields import Field
from mxfleet.core.planning.chat_commands import RESERVED
from mxfleet.core.text.command_parser import COMMAND_NAME

SERVER = r"(?:[A-Za-z0-9.-]+|\[[0-9A-Fa-f:.]+\])(?::[0-9]{1,5})?"

_ROOM = 'a room\'s alias or ID in quotes, such as "#ops:example.org"'
room = matching(rf"#[^\s:]+:{SERVER}|![^\s,]+", _ROOM, "a room")
rooms = list_of(room)


def url(example: str, *, base: bool = False) -> Type[str]:
    """An HTTP or HTTPS URL. Paths are appended to a `base` URL, so its last slash is removed."""
    what = f"a URL such as {example}"

    def read(field: Field) -> str:
        text = field.matching(r"(?i)https?://[^\s#]+", what)
        try:
            parts = urlsplit(text)
            if not parts.hostname or parts.port == 0:
                field.expected(what)
        except ValueError:
            field.expected(what)
        return text.rstrip("/") if base else text

    return Type("a URL", SCALAR, read)


@value_type("a regex", SCALAR)
def regex(field: Field) -> re.Pattern[str]:
    """Read and compile a regex."""
    try:
        with warnings.catch_warnings():
            # Python only warns about [[:alpha:]], and then gives it a different meaning.
            warnings.simplefilter("error", FutureWarning)
            return re.compile(field.required("a regex"))
    except (re.error, FutureWarning, OverflowError, RecursionError) as error:
        field.report(f"is not a valid regex ({error}); fix it, in Python's syntax")
        return re.compile("")


def path(field: Field) -> Path:
    """Read a path and make it absolute. It does not have to exist."""
    beside = (field.context.folder / field.node.file).parent
    written = os.path.expanduser(field.required("a path").strip())  # noqa: PTH111 (never raises)
    return Path(os.path.realpath(beside / written))


@value_type("a path", SCALAR)
def existing_path(field: Field) -> Path:
    """Read the path of a readable file or folder."""
    found = path(field)
    if not os.access(found, os.R_OK):
        # A variable may hold a private key instead of its path, so such a value is not shown.
        shown = "the file" if re.search("PRIVATE KEY|.{200}", field.text(), re.DOTALL) else found
        field.report(f"{shown} is missing or unreadable; give a path, relative to this file")
    return found


@value_type("a file", SCALAR)
def existing_file(field: Field) -> Path:
    """Read the path of a readable file."""
    if os.path.isdir(found := existing_path(field)):  # noqa: PTH112 (never raises)
        field.report(f"{found} is a folder; name a file")
    return found


def command_name(field: Field, written: str) -> str:
    """Validate a chat command's name, and return it in lower case without its `!`."""
    name = written.strip().removeprefix("!").lower()
    if not COMMAND_NAME.fullmatch(name):
        field.report("a command's name is one word that starts with a letter; rename it")
    elif name in RESERVED:
        field.report(f"!{name} is a built-in command; choose another name")
    return name


@value_type("a secret", SCALAR)
def token(field: Field) -> str:
    """Read a secret that is sent in an HTTP header. It may be empty."""
    text = field.text().strip()
    if not re.fullmatch("[!-~]*", text):
        field.expected("a token, with no spaces and only ASCII characters")
    return text

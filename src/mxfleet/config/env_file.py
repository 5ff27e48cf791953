"""Sets variables in `.env`, and leaves all else in it as it was written."""

import codecs
import fcntl
import io
import os
import re
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from dotenv.parser import parse_stream

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})
_MARKS = {
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def assignment(name: str, value: str) -> str:
    if re.fullmatch(r"[\w.:@/+=-]*", value, re.ASCII):
        return f"{name}={value}"
    return f'{name}="{value.translate(_ESCAPES)}"'


def with_values(text: str, values: Mapping[str, str], near: Collection[str] = ()) -> str:
    """A new variable goes below those in `near`, or at the end."""
    newline = "\r\n" if "\r\n" in text else "\n"
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    if text != mark and not text.endswith(("\n", "\r")):
        text += newline
    lines = [(each.key, each.original.string) for each in parse_stream(io.StringIO(text, ""))]
    for name, value in values.items():
        line = assignment(name, value)
        places = [at for at, (key, _) in enumerate(lines) if key == name]
        for at in places:
            lines[at] = name, _rewritten(lines[at][1], line) + newline
        if not places:
            below = [at + 1 for at, (key, _) in enumerate(lines) if key in near]
            lines.insert(max(below, default=len(lines)), (name, line + newline))
    return mark + "".join(line for _, line in lines)


def _rewritten(old: str, line: str) -> str:
    """With the blank lines and the `export` before it, and the comment after it."""
    lead = re.match(r"\s*(?:export[ \t]+)?", old)
    comment = re.search(r"""[ \t]+#[^"'\r\n]*$""", old.rstrip("\r\n"))
    return f"{lead[0] if lead else ''}{line}{comment[0] if comment else ''}"


def write_env(folder: Path, values: Mapping[str, str], near: Collection[str] = ()) -> None:
    """All or nothing, with mode 0600. Raises `OSError`."""
    path = Path(os.path.realpath(folder / ".env"))
    parent = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(parent, fcntl.LOCK_EX)  # Several agents may be registered at once.
        old = path.read_bytes() if path.exists() else b""
        encoding = _MARKS.get(old[:2], "utf-8")
        _replace(path, with_values(old.decode(encoding), values, near).encode(encoding))
        os.fsync(parent)
    finally:
        os.close(parent)


def _replace(path: Path, content: bytes) -> None:
    owner = (path if path.exists() else path.parent).stat()
    with tempfile.TemporaryDirectory(prefix=".env.", dir=path.parent) as scratch:
        new = Path(scratch) / ".env"
        new.touch(0o600)
        with new.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(PermissionError):  # Under sudo, the service's user must still read it.
            os.chown(new, owner.st_uid, owner.st_gid)
        new.replace(path)

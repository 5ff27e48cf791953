"""Reads and replaces a fleet's text files, in the encodings that editors use."""

import codecs
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from mxfleet.config.problems import ConfigError, Problem

MAX_FILE_SIZE = 1024 * 1024
CURLY_QUOTED = "[“‘„][^“”]*[”’“]"  # A quoted value, as a word processor writes it.


def read_text(folder: Path, file: str, limit: int = MAX_FILE_SIZE) -> str:
    """Read a file, without its byte-order mark and with LF newlines. Raises `ConfigError`."""
    path, line = folder / file, None
    try:
        if not path.is_file():
            raise ConfigError(Problem(file, None, "", "there is no such file; create it"))
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
        if len(data) > limit:
            why = f"is larger than {limit >> 20} MiB; shorten it"
            raise ConfigError(Problem(file, None, "", why))
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if wide else "utf-8-sig")
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        why = f"cannot be read ({error.strerror}); check its owner and mode"
        raise ConfigError(Problem(file, None, "", why)) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
    raise ConfigError(Problem(file, line, "", "is not UTF-8 text; save it as UTF-8"))


def encoding_of(data: bytes) -> str:
    """The encoding for editing a file. It keeps a byte-order mark as part of the text."""
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    return marks.get(data[:2], "utf-8")


def replace_file(path: Path, content: bytes, mode: int) -> None:
    """Write a file atomically, so that a full disk leaves the old one intact."""
    owner = (path if path.exists() else path.parent).stat()
    with tempfile.TemporaryDirectory(prefix=f"{path.name}.", dir=path.parent) as scratch:
        new = Path(scratch) / path.name
        new.touch(0o600)
        with new.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(PermissionError):  # Under sudo, the service's user must still read it.
            os.chown(new, owner.st_uid, owner.st_gid)
        new.chmod(mode)
        new.replace(path)

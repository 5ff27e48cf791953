"""Reads the text files of a fleet, as editors save them."""

import codecs
from pathlib import Path

from mxfleet.config.problems import ConfigError, Problem

LARGEST_FILE = 1024 * 1024
CURLY_QUOTED = "[“‘„][^“”]*[”’“]"  # What a word processor makes of a value in quotes.


def read_text(folder: Path, file: str) -> str:
    """The text, without a byte-order mark and with plain newlines."""
    path, line = folder / file, None
    try:
        if not path.is_file():
            raise ConfigError(Problem(file, None, "", "there is no such file; create it"))
        with path.open("rb") as stream:
            data = stream.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise ConfigError(Problem(file, None, "", "is larger than 1 MiB; shorten it"))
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

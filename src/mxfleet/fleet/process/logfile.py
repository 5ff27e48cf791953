"""The launcher's log on disk: one file for all agents, and a few rotated files."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from mxfleet.core.text.command_parser import visible

MAX_BYTES = 5 * 1024 * 1024
ROTATED_FILES = 5


def log_path(data: Path, age: int = 0) -> Path:
    """Return the path of the current log, or of the one that was rotated `age` times."""
    return data / "logs" / (f"launcher.log.{age}" if age else "launcher.log")


def append(data: Path, entry: str) -> None:
    """Append an entry, and rotate a full log.

    The file is reopened each time, so it may be moved or deleted.
    """
    path = log_path(data)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        size = file.seek(0, os.SEEK_END)
        # A full disk can cut off a line.
        cut_off = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" * bool(cut_off) + f"{entry}\n".encode(errors="backslashreplace"))
    if size >= MAX_BYTES:
        for age in reversed(range(ROTATED_FILES)):
            with suppress(FileNotFoundError):
                log_path(data, age).replace(log_path(data, age + 1))


def tail(data: Path, agent_id: str, lines: int) -> list[str]:
    """Return the last lines about an agent, or about all agents if `agent_id` is empty."""
    return next(follow(data, agent_id, lines))


def follow(data: Path, agent_id: str, lines: int) -> Iterator[list[str]]:
    """Yield the last lines, and then the lines added since each step. It never waits or ends."""
    with ExitStack() as held:
        file = _open(log_path(data), held)
        found = _lines_for(agent_id, _whole_lines(file))
        for age in range(1, ROTATED_FILES + 1):
            if len(found) < lines:
                with suppress(FileNotFoundError):
                    found = _lines_for(agent_id, log_path(data, age).read_bytes()) + found
        yield _printable(found[max(0, len(found) - lines) :])
        while True:
            replaced = not (file and _is_at(file, log_path(data)))
            added = _whole_lines(file)
            if replaced:
                held.close()
                added += _whole_lines(file := _open(log_path(data), held))
            yield _printable(_lines_for(agent_id, added))


def _open(path: Path, held: ExitStack) -> BinaryIO | None:
    with suppress(FileNotFoundError):
        return held.enter_context(path.open("rb"))
    return None


def _is_at(file: BinaryIO, path: Path) -> bool:
    with suppress(FileNotFoundError):
        there = path.stat()
        return os.path.samestat(there, os.fstat(file.fileno())) and there.st_size >= file.tell()
    return False


def _whole_lines(file: BinaryIO | None) -> bytes:
    if not file:
        return b""
    whole, newline, rest = file.read().rpartition(b"\n")
    file.seek(-len(rest), os.SEEK_CUR)
    return whole + newline


def _lines_for(agent_id: str, text: bytes) -> list[bytes]:
    if agent_id:
        # The indented lines under an entry are its traceback.
        entry = rf"(?m)^time=\S+ level=\w+ agent={re.escape(agent_id)} .*\n(?:    .*\n)*"
        text = b"".join(re.findall(entry.encode(errors="replace"), text))
    return text.split(b"\n")[:-1]


def _printable(lines: list[bytes]) -> list[str]:
    return [visible(line.decode(errors="replace")) for line in lines]

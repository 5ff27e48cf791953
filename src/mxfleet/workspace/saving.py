"""Carries a change out. A reader finds a file as it was or as it is to be, and never between."""

import os
import secrets
import stat
from contextlib import suppress
from pathlib import Path

from mxfleet.workspace.changes import Change


def save(change: Change) -> None:
    """It blocks, and raises `OSError`."""
    path = change.path
    path.parent.mkdir(parents=True, exist_ok=True)
    like = path if change.before is not None else change.source
    spare = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        mode = 0o600 if like else 0o666  # Until it has the mode of the file that it stands for.
        with os.fdopen(os.open(spare, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(change.after)
            file.flush()
            if like:
                status = like.stat()
                with suppress(PermissionError):
                    os.fchown(file.fileno(), status.st_uid, status.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode) & 0o777)
            os.fsync(file.fileno())
        spare.replace(path)
    finally:
        spare.unlink(missing_ok=True)
    _sync(path.parent)
    if change.source and change.moves:
        change.source.unlink()


def remove_if_empty(folder: Path) -> None:
    """What is left of a folder whose files have moved."""
    for below, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            Path(below).rmdir()


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some file systems cannot.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)

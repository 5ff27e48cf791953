"""Lists a repo's files, with a hash that detects changes. It blocks."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass

from mxfleet.workspace.listing import is_readable, named_files
from mxfleet.workspace.repo import Repo


@dataclass(frozen=True)
class Inventory:
    """A snapshot of a repo's file list."""

    roots: tuple[str, ...]  # The top folders that hold a file worth reading.
    files: tuple[str, ...]
    stamp: str  # Changes when a file is added, removed or modified.
    average_size: int  # The average size in bytes, counting each file up to `counted`.


def take(repo: Repo, counted: int) -> Inventory | None:
    """Build the inventory. Return None if the repo's folder cannot be read."""
    if not is_readable(repo):
        return None
    files, digest, size = named_files(repo), hashlib.sha256(), 0
    for path in files:
        with suppress(OSError):
            status = os.stat(f"{repo.root}/{path}")  # noqa: PTH116 (a Path is slower)
            digest.update(f"{path}\0{status.st_size} {status.st_ctime_ns}\0".encode())
            size += min(status.st_size, counted)
    roots = sorted({path.partition("/")[0] if "/" in path else "." for path in files})
    return Inventory(tuple(roots), tuple(files), digest.hexdigest(), size // (len(files) or 1))

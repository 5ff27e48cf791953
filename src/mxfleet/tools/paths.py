"""Guards reads of this machine's files: check a resolved path, then open it without symlinks."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def real_path(path: Path) -> Path:
    """Resolve symlinks. Unlike `Path.resolve`, this does not raise on a loop of them."""
    return Path(os.path.realpath(path))


def is_private(path: Path, private: Iterable[Path]) -> bool:
    """Whether a resolved path is one of the `private` ones, or inside one."""
    for each in private:
        if path.is_relative_to(real_path(each)):
            return True
        # A hard link, a bind mount or a file system that ignores case gives it other names.
        for name in (path, *path.parents):
            with suppress(OSError):
                if each.samefile(name):
                    return True
    return False


@contextmanager
def open_without_symlinks(path: Path) -> Iterator[int]:
    """Open the path. Fails if any part of it has become a symlink since it was checked."""
    passing = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    steps = [(part, passing) for part in path.parent.parts[1:]]
    steps.append((path.name or ".", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK))
    descriptor = os.open("/", passing)
    try:
        for name, flags in steps:
            above, descriptor = descriptor, os.open(name, flags, dir_fd=descriptor)
            os.close(above)
        yield descriptor
    finally:
        os.close(descriptor)

"""Allows one launcher for each data folder. It uses a file lock, since PIDs are reused.

The lock is on the folder itself, so it holds when someone deletes the PID file.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PID_FILE = "launcher.pid"
LOCK_ATTEMPTS = 10  # `is_locked` takes the lock briefly, which must not make a launcher fail.


class AlreadyRunning(Exception):
    """Another process holds the lock or the lease."""


@contextmanager
def launcher_lock(data: Path) -> Iterator[None]:
    """Hold the lock on the data folder. Raises `AlreadyRunning`."""
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open_folder(data) as folder:
        for _ in range(LOCK_ATTEMPTS):
            if _lock(folder, fcntl.LOCK_EX):
                break
            time.sleep(0.02)
        else:
            raise already_running(data)
        yield


@contextmanager
def agent_lock(data: Path, agent_id: str) -> Iterator[None]:
    """Hold the lock that protects the agent's crypto store. Raises `AlreadyRunning`."""
    for folder in (data, data / "agents", data / "agents" / agent_id):
        folder.mkdir(mode=0o700, exist_ok=True)
    with open_folder(data / "agents" / agent_id) as opened:
        if not _lock(opened, fcntl.LOCK_EX):
            raise AlreadyRunning(f"{agent_id} is already running, or a command is using its keys")
        yield


@contextmanager
def pid_file(data: Path) -> Iterator[None]:
    """Write the PID file and keep it open.

    That distinguishes the launcher from a later process with the same PID.
    """
    with (data / PID_FILE).open("wb", buffering=0) as file:
        file.write(b"%d\n" % os.getpid())
        try:
            yield
        finally:
            (data / PID_FILE).unlink(missing_ok=True)


def is_locked(data: Path) -> bool:
    """Whether a process holds the lock on the data folder."""
    with suppress(FileNotFoundError), open_folder(data) as folder:
        return not _lock(folder, fcntl.LOCK_SH)
    return False


def read_pid(data: Path) -> int | None:
    """Return the PID in the PID file. That process may no longer be the launcher."""
    with suppress(OSError, ValueError):
        pid = int((data / PID_FILE).read_bytes()[:10])
        return pid if 0 < pid < 2**31 else None
    return None


def already_running(data: Path) -> AlreadyRunning:
    """Build the error for a data folder that another launcher has locked."""
    pid = read_pid(data)
    return AlreadyRunning(
        f"a launcher is already running on {data}{f' (PID {pid})' if pid else ''}; "
        "see `mxfleet list`, or `mxfleet restart` it"
    )


@contextmanager
def open_folder(folder: Path) -> Iterator[int]:
    """Yield a file descriptor for the folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

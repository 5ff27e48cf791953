"""One launcher for each data folder. The proof is a held lock, since PIDs are reused.

The lock is on the folder itself, so it holds when someone deletes the PID file.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PID_FILE = "launcher.pid"
TRIES = 10  # `is_locked` holds the lock for an instant, and must not turn a launcher away.


class AlreadyRunning(Exception):
    pass


@contextmanager
def launcher_lock(data: Path) -> Iterator[None]:
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _opened(data) as folder:
        for _ in range(TRIES):
            if _lock(folder, fcntl.LOCK_EX):
                break
            time.sleep(0.02)
        else:
            raise already_running(data)
        yield


@contextmanager
def agent_lock(data: Path, agent_id: str) -> Iterator[None]:
    """Whoever opens the agent's crypto store holds this."""
    for folder in (data, data / "agents", data / "agents" / agent_id):
        folder.mkdir(mode=0o700, exist_ok=True)
    with _opened(data / "agents" / agent_id) as opened:
        if not _lock(opened, fcntl.LOCK_EX):
            raise AlreadyRunning(f"{agent_id} is already running, or a command is using its keys")
        yield


@contextmanager
def pid_file(data: Path) -> Iterator[None]:
    """It stays open, which tells the launcher from a process that was given its PID later."""
    with (data / PID_FILE).open("wb", buffering=0) as file:
        file.write(b"%d\n" % os.getpid())
        try:
            yield
        finally:
            (data / PID_FILE).unlink(missing_ok=True)


def is_locked(data: Path) -> bool:
    with suppress(FileNotFoundError), _opened(data) as folder:
        return not _lock(folder, fcntl.LOCK_SH)
    return False


def noted_pid(data: Path) -> int | None:
    """What the PID file says, which proves nothing."""
    with suppress(OSError, ValueError):
        pid = int((data / PID_FILE).read_bytes()[:10])
        return pid if 0 < pid < 2**31 else None
    return None


def already_running(data: Path) -> AlreadyRunning:
    pid = noted_pid(data)
    return AlreadyRunning(
        f"a launcher is already running on {data}{f' (PID {pid})' if pid else ''}; "
        "see `mxfleet list`, or `mxfleet restart` it"
    )


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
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

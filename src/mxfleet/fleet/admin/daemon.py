"""Starts and ends the launcher of one folder, from outside it."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from mxfleet.fleet.admin.errors import ControlError
from mxfleet.fleet.process.lock import PID_FILE, already_running, is_locked, noted_pid

if TYPE_CHECKING:
    from psutil import Process

Ending = Literal["absent", "stopped", "killed"]

READY = b"\0ready\0"  # The last that a launcher writes to whoever started it.
STARTING_TIME = 60.0
STOPPING_TIME = 5.0
NOTING_TIME = 1.0  # Between a launcher's taking the lock and its writing the PID file.


async def start_launcher(folder: Path, ids: Sequence[str] = (), log_level: str = "info") -> int:
    """Returns its PID once it takes wishes. With `ids`, it runs only those agents."""
    folder = Path(os.path.realpath(folder))
    if _is_running(folder / "data"):
        raise ControlError(str(already_running(folder / "data")))
    run = ["run", "--detach", "--log-level", log_level, *ids]
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "mxfleet", *run],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise ControlError(f"cannot start a launcher in {folder}: {error.strerror}") from None
    threading.Thread(target=process.wait, daemon=True).start()  # Or it would end as a zombie.
    try:
        said = await asyncio.wait_for(asyncio.to_thread(_listen, process), STARTING_TIME)
    except TimeoutError:
        process.kill()
        why = f"the launcher did not come up in {STARTING_TIME:.0f} s; try `mxfleet run`"
        raise ControlError(why) from None
    if READY in said:
        return process.pid
    why = said.decode(errors="replace").strip() or "the launcher ended at once; try `mxfleet run`"
    raise ControlError(why, wrong_call=process.returncode == 2)


async def stop_launcher(data: Path) -> Ending:
    """SIGTERM, and five seconds later SIGKILL."""
    if not (process := await _find(data)):
        return "absent"
    if await _ends(process, signal.SIGTERM):
        _remove_pid_file(process, data)
        return "stopped"
    return await _kill(process, data)


async def kill_launcher(data: Path) -> Ending:
    process = await _find(data)
    return await _kill(process, data) if process else "absent"


async def restart_launcher(folder: Path, log_level: str = "info") -> int:
    """A launcher that could not come back is left running."""
    from mxfleet.config import ConfigError, load_fleet
    from mxfleet.fleet.assembly.roster import runnable

    try:
        fleet = await asyncio.to_thread(load_fleet, folder)
    except ConfigError as error:
        raise ControlError(f"{error}\nNothing was restarted.", wrong_call=True) from None
    if not runnable(fleet):
        why = "no agent could run, so nothing was restarted; `mxfleet check` says what each lacks"
        raise ControlError(why, wrong_call=True)
    await stop_launcher(fleet.data)
    return await start_launcher(folder, (), log_level)


def _listen(process: subprocess.Popen[bytes]) -> bytes:
    assert process.stdout
    said = b""
    with process.stdout:
        while more := os.read(process.stdout.fileno(), 65536):
            if READY in (said := said[-65536:] + more):
                return said
    process.wait()
    return said


def _is_running(data: Path) -> bool:
    try:
        return is_locked(data)
    except OSError as error:
        why = f"cannot open {data} ({error.strerror}); run this as the user who owns it"
        raise ControlError(why) from None


async def _find(data: Path) -> "Process | None":
    """The process that the PID file names, but only if it has that very file open."""
    import psutil

    deadline = time.monotonic() + NOTING_TIME
    while _is_running(data):
        with suppress(psutil.Error, OSError):
            if pid := noted_pid(data):
                process, file = psutil.Process(pid), data / PID_FILE
                named = (each.path for each in process.open_files() if each.path.endswith(PID_FILE))
                if any(map(file.samefile, named)):
                    return process
        if time.monotonic() > deadline:
            raise ControlError(
                f"{data} is locked, but not by a process that {PID_FILE} names, so none was "
                "signalled. A restore may be running, or a launcher in another container or of "
                "another user: stop it where it was started. `mxfleet stats` shows its PID."
            )
        await asyncio.sleep(0.05)
    return None


async def _kill(process: "Process", data: Path) -> Ending:
    if not await _ends(process, signal.SIGKILL):
        raise ControlError(f"PID {process.pid} outlives SIGKILL; look for a disk that hangs")
    _remove_pid_file(process, data)
    return "killed"


def _remove_pid_file(process: "Process", data: Path) -> None:
    """A launcher that had to end abruptly leaves it behind."""
    if noted_pid(data) == process.pid:
        (data / PID_FILE).unlink(missing_ok=True)


async def _ends(process: "Process", number: signal.Signals) -> bool:
    """psutil checks the process's start time, so one that has since got its PID is left alone."""
    import psutil

    deadline = time.monotonic() + STOPPING_TIME
    try:
        process.send_signal(number)
        # A zombie whose other threads still run has not let go of the lock yet.
        while process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        ):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.02)
    except psutil.NoSuchProcess:
        pass
    except psutil.AccessDenied:
        raise ControlError(f"may not signal PID {process.pid}; run this as its user") from None
    return True

"""Looks at processes that may end at any moment."""

from contextlib import suppress

import psutil


def has_ended(process):
    """Takes a `psutil.Process` or a PID."""
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def send_signal(processes, number):
    """Signal the processes that still exist."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)

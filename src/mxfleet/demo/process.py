"""Helpers for the demo's child processes: Synapse and the launcher."""

import sys
from pathlib import Path

_RUN_UNTIL_INPUT_ENDS = """
import os, runpy, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
runpy.run_module({!r}, run_name="__main__")
"""


def python_command(module: str, *arguments: str) -> list[str]:
    """Return a command that runs a module, and exits when its standard input is closed.

    With a pipe as that input, the child ends when the demo does, even if the demo is killed.
    """
    return [sys.executable, "-P", "-c", _RUN_UNTIL_INPUT_ENDS.format(module), *arguments]


def tail(log: Path, count: int) -> str:
    """Return the last lines of a log, for an error message."""
    return "\n".join(log.read_text(errors="replace").splitlines()[-count:])

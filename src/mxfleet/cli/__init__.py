"""The `mxfleet` command: arguments, output and exit codes."""

import atexit
import gc
import io
import sys


def main() -> None:
    # Collecting what imports make, as they run and again at the exit, is a fifth of a command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

    from mxfleet.cli.app import app
    from mxfleet.cli.completion import answer_if_asked

    if isinstance(sys.stdout, io.TextIOWrapper):  # A name in another script must not be a crash.
        sys.stdout.reconfigure(errors="backslashreplace")
    answer_if_asked()
    app(prog_name="mxfleet")

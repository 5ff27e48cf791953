"""The `mxfleet` command: arguments, output and exit codes."""

import io
import sys


def main() -> None:
    from mxfleet.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):  # A name in another script must not be a crash.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="mxfleet")

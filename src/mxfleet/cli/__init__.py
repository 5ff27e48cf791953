"""The `mxfleet` command: arguments, output and exit codes."""

import io
import sys


def main() -> None:
    from mxfleet.cli.app import app
    from mxfleet.cli.completion import answer_if_asked

    if isinstance(sys.stdout, io.TextIOWrapper):  # A name in another script must not be a crash.
        sys.stdout.reconfigure(errors="backslashreplace")
    answer_if_asked()
    app(prog_name="mxfleet")

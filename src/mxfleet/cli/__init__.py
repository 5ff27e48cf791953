"""The `mxfleet` command: arguments, output and exit codes."""


def main() -> None:
    from mxfleet.cli.app import app

    app(prog_name="mxfleet")

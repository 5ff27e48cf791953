"""For commands that handle secrets."""

import sys

import typer


def ask_secret(what: str) -> str:
    """Unseen at a terminal, and one line from a pipe. The end of the input is an empty answer."""
    import getpass

    try:
        if sys.stdin.isatty():
            return getpass.getpass(f"{what}: ")
        typer.echo(f"{what}: ", err=True)
        return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
    except (EOFError, UnicodeDecodeError):
        return ""


def silence_logs() -> None:
    """Nothing masks them here, and the command says itself what went wrong."""
    import logging

    import structlog

    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    logging.disable()

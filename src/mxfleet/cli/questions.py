"""Asks the person at the terminal."""

import sys

import typer

from mxfleet.core.text.command_parser import YES


def agrees(question: str) -> bool:
    """The end of the input is a no."""
    typer.echo(f"{question} [y/N] ", nl=False)
    answer = sys.stdin.readline()
    if not (answer.endswith("\n") and sys.stdin.isatty()):
        typer.echo()
    return answer.strip().lower() in YES

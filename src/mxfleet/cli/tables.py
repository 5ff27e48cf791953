"""Plain tables, which read the same in a terminal and through a pipe."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from mxfleet.fleet.admin.status import AgentView


def show_table(rows: Iterable[Sequence[str]]) -> None:
    """Print rows in aligned columns, with control characters escaped."""
    from mxfleet.core.text.command_parser import visible

    cells = [[visible(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def show_states(views: Iterable["AgentView"]) -> None:
    """Print each agent's ID, its state and the reason for that state."""
    show_table((view.id, view.state, view.reason) for view in views)

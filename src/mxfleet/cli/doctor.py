"""`mxfleet doctor`."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mxfleet.cli.agents import require_known
from mxfleet.cli.completion import agent_ids
from mxfleet.cli.options import FAILURE, Folder, fail, open_fleet
from mxfleet.cli.secrets import silence_logs

if TYPE_CHECKING:
    from mxfleet.core.values.findings import Finding

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


def doctor(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="Only these agents.", autocompletion=agent_ids),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="An array of the checks.")] = False,
    folder: Folder = Path(),
) -> None:
    """Try each agent's account, models, SSH targets and MCP servers, and name each mend.

    It runs no command, and asks each model one short question. Exits 1 if a check fails.

    Example: mxfleet doctor ops
    """
    fleet = open_fleet(folder)
    for agent_id in ids or ():
        require_known(fleet, agent_id)
    chosen = list(dict.fromkeys(ids or sorted({*fleet.agents, *fleet.broken} - fleet.disabled)))
    if not chosen:
        fail("The fleet has no enabled agent. Add one with `mxfleet new ID`.")

    import asyncio

    from mxfleet.fleet.doctor.checks import examine

    rows: list[dict[str, str | None]] = []

    def report(agent_id: str, findings: Sequence["Finding"]) -> None:
        rows.extend({"agent": agent_id or None, **vars(each)} for each in findings)
        if not as_json:
            _show(agent_id or "The fleet", findings)

    silence_logs()
    asyncio.run(examine(fleet, chosen, report))
    counts = Counter(row["status"] for row in rows)
    summary = ", ".join(f"{status}: {counts[status]}" for status in _COLOURS)
    typer.echo(json.dumps(rows, indent=2) if as_json else summary)
    if counts["failed"]:
        raise typer.Exit(FAILURE)


def _show(title: str, findings: Sequence["Finding"]) -> None:
    from mxfleet.core.text.command_parser import visible

    typer.echo(visible(title))
    for each in findings:
        status = typer.style(f"{each.status:7}", fg=_COLOURS[each.status])
        typer.echo(f"  {status}  {visible(f'{each.check}: {each.text}')}")
    typer.echo()

"""`mxfleet list` and `mxfleet stats`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mxfleet.cli.agents import require_known
from mxfleet.cli.completion import agent_ids
from mxfleet.cli.options import Folder, open_fleet
from mxfleet.cli.stored import with_database
from mxfleet.cli.tables import show_table

if TYPE_CHECKING:
    from mxfleet.fleet.admin.status import AgentView, LauncherView, Overview

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]

_LISTED = ("id", "user_id", "state", "reason", "uptime", "launcher")
_COUNTED = ("rooms", "last_sync", "queue", "turns", "errors", "tokens", "usd", "unpriced")
_OF_AGENT = (*_LISTED, *_COUNTED, "budget_tokens", "budget_usd", "outbox", "outbox_age")
_OF_LAUNCHER = ("name", "host", "pid", "uptime", "rss", "cpu", "trouble")


def list_agents(as_json: AsJson = False, folder: Folder = Path()) -> None:
    """List the agents, each with its state and the reason for it.

    Example: mxfleet list --json
    """
    seen = _look(folder, [])
    if as_json:
        typer.echo(json.dumps([_picked(view, _LISTED) for view in seen.agents], indent=2))
        return
    rows = [["ID", "USER", "STATE", "UPTIME", "LAUNCHER", "REASON"]]
    rows += [
        [v.id, v.user_id or "-", v.state, _time(v.uptime), v.launcher or "-", v.reason]
        for v in seen.agents
    ]
    elsewhere = any(not launcher.local for launcher in seen.launchers)
    show_table(row if elsewhere else row[:4] + row[5:] for row in rows)


def stats(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="ID", help="Only these agents.", autocompletion=agent_ids),
    ] = None,
    as_json: AsJson = False,
    folder: Folder = Path(),
) -> None:
    """Show the launcher's memory and CPU, and each agent's figures, spend and budget.

    Turns and errors count from the launcher's start. Tokens and cost are today's (UTC), and are
    followed by the day's budget. The outbox holds the posts that wait for the homeserver.

    Example: mxfleet stats ops
    """
    from mxfleet.core.text.command_parser import visible

    seen = _look(folder, ids or [])
    agents = [view for view in seen.agents if not ids or view.id in ids]
    if as_json:
        launchers = [_picked(view, _OF_LAUNCHER) for view in seen.launchers]
        listed = [_picked(view, _OF_AGENT) for view in agents]
        typer.echo(json.dumps({"launchers": launchers, "agents": listed}, indent=2))
        return
    for line in map(_about_launcher, seen.launchers) if seen.launchers else ["No launcher runs."]:
        typer.echo(visible(line))
    typer.echo()
    heads = ("ID", "STATE", "UPTIME", "ROOMS", "LAST SYNC", "QUEUE", "TURNS", "ERRORS", "TOKENS")
    show_table([(*heads, "COST", "OUTBOX"), *map(_figures, agents)])
    if notes := [visible(f"{view.id}: {note}") for view in agents for note in _notes(view)]:
        typer.echo("\n".join(["", *notes]))


def _look(folder: Path, ids: list[str]) -> "Overview":
    from mxfleet.fleet.admin.status import overview

    with redirect_stdout(sys.stderr):  # What a plugin prints as it loads is no part of the JSON.
        fleet = open_fleet(folder)
    for agent_id in ids:
        require_known(fleet, agent_id)
    return with_database(fleet, lambda database: overview(fleet, database))


def _picked(view: object, keys: tuple[str, ...]) -> dict[str, object]:
    values = ((key, getattr(view, key)) for key in keys)
    return {k: round(v, 6 if "usd" in k else 1) if isinstance(v, float) else v for k, v in values}


def _time(seconds: float | None, suffix: str = "") -> str:
    from mxfleet.core.text.units import duration

    return "-" if seconds is None else duration(seconds) + suffix


def _about_launcher(view: "LauncherView") -> str:
    return (
        f"Launcher on {view.host}, PID {view.pid}: up {_time(view.uptime)}, "
        f"RSS {view.rss / 2**20:.0f} MiB, CPU {view.cpu:.1f}%"
    )


def _figures(view: "AgentView") -> list[str]:
    from mxfleet.core.text.units import dollars

    tokens, cost = f"{view.tokens:,}", dollars(view.usd)
    tokens += "" if view.budget_tokens is None else f" of {view.budget_tokens:,}"
    cost += "" if view.budget_usd is None else f" of {dollars(view.budget_usd)}"
    counts = map(str, (view.queue, view.turns, view.errors))
    times = _time(view.uptime), str(view.rooms), _time(view.last_sync, " ago")
    outbox = f"{view.outbox:,}" + (f", oldest {_time(view.outbox_age)}" if view.outbox else "")
    return [view.id, view.state, *times, *counts, tokens, cost, outbox]


def _notes(view: "AgentView") -> list[str]:
    limits = ((view.tokens, view.budget_tokens), (view.usd, view.budget_usd))
    notes = [view.reason] if view.reason and view.state != "disabled" else []
    if any(limit is not None and used >= limit for used, limit in limits):
        notes.append("its budget is spent, so its model rests until 00:00 UTC")
    if view.unpriced:
        notes.append(f"the cost leaves out {view.unpriced} request(s) with no known price")
    return notes

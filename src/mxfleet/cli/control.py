"""`mxfleet start`, `stop`, `restart`, `kill`, `remove` and `reload`."""

import os
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from mxfleet.cli.agents import AgentId
from mxfleet.cli.completion import agent_ids
from mxfleet.cli.options import FAILURE, WRONG_CALL, Folder, fail, open_fleet
from mxfleet.cli.run import LogLevel
from mxfleet.cli.stored import with_database
from mxfleet.cli.tables import show_states
from mxfleet.fleet.admin.errors import ControlError

if TYPE_CHECKING:
    from mxfleet.fleet.admin.control import Action

T = TypeVar("T")
FIRST_LOOK = 5.0  # At a new launcher's agents. Those that need longer are shown as starting.

Ids = Annotated[
    list[str] | None,
    typer.Argument(metavar="ID", help="With none, the launcher.", autocompletion=agent_ids),
]
Level = Annotated[
    LogLevel | None, typer.Option(case_sensitive=False, help="The launcher's; info if left out.")
]

_ENDINGS = {
    "absent": "No launcher is running here.",
    "stopped": "The launcher has stopped.",
    "killed": "The launcher was killed. Its turns go on when it is started again.",
}


def start(ids: Ids = None, log_level: Level = None, folder: Folder = Path()) -> None:
    """Start the launcher in the background, or start some agents.

    An agent starts with its config as it is now. If no launcher is running, one starts for it.

    Example: mxfleet start ops
    """
    from mxfleet.fleet.admin.daemon import start_launcher

    if ids:
        _steer("start", ids, folder, log_level)
    else:
        _launch(start_launcher, folder, log_level)


def stop(ids: Ids = None, folder: Folder = Path()) -> None:
    """Stop the launcher, or stop some agents and let their running turns finish.

    The launcher gets SIGTERM, and after 5 s SIGKILL. An agent stays stopped until it is started.

    Example: mxfleet stop ops
    """
    from mxfleet.fleet.admin.daemon import stop_launcher

    if ids:
        _steer("stop", ids, folder)
    else:
        typer.echo(_ENDINGS[_carry_out(stop_launcher(_data(folder)))])


def restart(ids: Ids = None, log_level: Level = None, folder: Folder = Path()) -> None:
    """Stop the launcher or some agents, and start them with the configs as they are now.

    Example: mxfleet restart --log-level debug
    """
    from mxfleet.fleet.admin.daemon import restart_launcher

    if ids:
        _steer("restart", ids, folder, log_level)
    else:
        _launch(restart_launcher, folder, log_level)


def kill(ids: Ids = None, folder: Folder = Path()) -> None:
    """Stop the launcher or some agents at once, in the middle of their turns.

    A command that was cut off is reported as `Outcome unknown` at the next start.

    Example: mxfleet kill ops
    """
    from mxfleet.fleet.admin.daemon import kill_launcher

    if ids:
        _steer("kill", ids, folder)
    else:
        typer.echo(_ENDINGS[_carry_out(kill_launcher(_data(folder)))])


def remove(agent_id: AgentId, folder: Folder = Path()) -> None:
    """Stop an agent and set `enabled: false` in its config. Its files and its data stay.

    Example: mxfleet remove helpdesk
    """
    from mxfleet.fleet.admin import control

    fleet = open_fleet(folder)
    with _refusals():
        show_states([with_database(fleet, lambda store: control.remove(fleet, store, agent_id))])


def reload(folder: Folder = Path()) -> None:
    """Apply changed, new and removed agents, as SIGHUP does, and wait until it is done.

    An agent whose config is broken keeps its last good one, and this exits 2.

    Example: mxfleet reload
    """
    from mxfleet.core.text.command_parser import visible
    from mxfleet.fleet.admin import control

    fleet = open_fleet(folder)
    with _refusals():
        problems = with_database(fleet, lambda database: control.reload(fleet, database))
    if problems:
        fail("\n".join([*map(visible, problems), "Those stay as they were. The rest is applied."]))
    typer.echo("Reloaded.")


def _steer(action: "Action", ids: list[str], folder: Path, level: LogLevel | None = None) -> None:
    from mxfleet.fleet.admin.control import steer

    if level:
        fail(f"--log-level is for the launcher: use `mxfleet {action} --log-level {level}`")
    fleet = open_fleet(folder)
    with _refusals():
        views = with_database(fleet, lambda database: steer(fleet, database, action, ids))
    show_states(views)
    if action in ("start", "restart") and any(
        v.state not in ("running", "starting") for v in views
    ):
        raise typer.Exit(FAILURE)


def _launch(
    how: Callable[..., Coroutine[Any, Any, int]], folder: Path, level: LogLevel | None
) -> None:
    from mxfleet.fleet.admin.control import started
    from mxfleet.fleet.assembly.roster import known

    fleet = open_fleet(folder)
    pid = _carry_out(how(folder, log_level=level or LogLevel.INFO))
    typer.echo(f"The launcher is running, with PID {pid}. `mxfleet logs -f` follows it.")
    show_states(with_database(fleet, lambda store: started(fleet, store, known(fleet), FIRST_LOOK)))


def _data(folder: Path) -> Path:
    """No config is read for a launcher that is there: a typo must not keep it from a stop."""
    return folder / "data" if os.path.lexists(folder / "data") else open_fleet(folder).data


def _carry_out(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    with _refusals():
        return asyncio.run(work)


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except ControlError as error:
        fail(str(error), WRONG_CALL if error.wrong_call else FAILURE)

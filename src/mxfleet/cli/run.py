"""`mxfleet run`."""

import os
import signal
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mxfleet.cli.agents import require_known
from mxfleet.cli.options import FAILURE, Folder, fail, open_fleet

if TYPE_CHECKING:
    from mxfleet.config import Fleet


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def run(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Only these agents.")
    ] = None,
    log_level: Annotated[
        LogLevel, typer.Option(case_sensitive=False, help="debug says why a message was ignored.")
    ] = LogLevel.INFO,
    folder: Folder = Path(),
) -> None:
    """Run the agents in the foreground, logging to stderr, until Ctrl-C or SIGTERM.

    Example: mxfleet run ops --log-level debug
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))  # Until the launcher has something to finish.
    fleet = open_fleet(folder)

    import asyncio

    import structlog

    from mxfleet.fleet import logs
    from mxfleet.fleet.launcher import launch
    from mxfleet.fleet.lock import AlreadyRunning, launcher_lock
    from mxfleet.fleet.shared import mask_for
    from mxfleet.store.database import StoreError

    logs.configure(log_level, mask_for(fleet, *fleet.agents.values()))
    for agent_id, problems in fleet.broken.items():
        for problem in problems if not ids or agent_id in ids else ():
            structlog.get_logger().error("its config is broken", agent=agent_id, cause=problem)
    chosen = _chosen(fleet, ids or [])
    try:
        with launcher_lock(fleet.data):
            asyncio.run(launch(fleet, chosen))
    except (AlreadyRunning, StoreError) as error:
        fail(str(error), FAILURE)
    except OSError as error:
        fail(f"cannot run: {error}", FAILURE)


def _chosen(fleet: "Fleet", ids: list[str]) -> list[str]:
    from mxfleet.fleet.launcher import runnable

    able = runnable(fleet)
    for agent_id in ids:
        require_known(fleet, agent_id)
        if agent_id in fleet.disabled:
            fail(f"{agent_id} is disabled; set `enabled: true` in agents/{agent_id}/config.yaml")
        if agent_id not in able and agent_id not in fleet.broken:
            fail(f"{agent_id} has no matrix section; add one to agents/{agent_id}/config.yaml")
    if not (chosen := [agent_id for agent_id in able if not ids or agent_id in ids]):
        fail("there is no agent to run; `mxfleet check` says what each one lacks")
    return chosen

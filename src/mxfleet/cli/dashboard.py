"""`mxfleet dashboard`."""

import os
from importlib.util import find_spec
from pathlib import Path

import typer

from mxfleet.cli.options import FAILURE, Folder, fail, open_fleet

NO_TEXTUAL = """The dashboard needs Textual, which comes with the `dashboard` extra. Install \
mxfleet again from where you got it, with that extra:
  pip install '.[dashboard]'                     in a clone, or just run cmd/dashboard there
  pip install 'mxfleet[dashboard] @ git+URL'     from git
  pip install 'mxfleet-VERSION.whl[dashboard]'   from a wheel"""
NO_TERMINAL = (
    "The dashboard needs a terminal; over SSH, use `ssh -t`. For a script, there are "
    "`mxfleet stats --json` and `mxfleet audit --json`."
)


def dashboard(folder: Folder = Path()) -> None:
    """Watch and steer the fleet: its agents, approvals, audit trail, spend, logs and launcher.

    Press ? for the keys, and q to quit. The fleet runs on without it.

    Example: mxfleet dashboard -C my-fleet
    """
    if not find_spec("textual"):
        fail(NO_TEXTUAL, FAILURE)
    if not os.path.isdir(folder / "agents"):  # noqa: PTH112 (never raises)
        open_fleet(folder)  # It says why this is no fleet. A broken one is for the dashboard.
    if not all(map(os.isatty, (0, 1, 2))) or os.environ.get("TERM") == "dumb":
        fail(NO_TERMINAL)

    import asyncio

    from mxfleet.dashboard.app import run_dashboard

    raise typer.Exit(asyncio.run(run_dashboard(folder.resolve())))

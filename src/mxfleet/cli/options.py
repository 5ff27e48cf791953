"""What commands share: the `-C` option, the fleet that it leads to, and the way to give up."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from mxfleet.config import Fleet

FAILURE = 1
WRONG_CALL = 2  # Or a wrong config.


def _after_earlier_folder(context: typer.Context, folder: Path) -> Path:
    earlier = context.parent.params.get("folder") if context.parent else None
    return Path(earlier or ".") / os.path.expanduser(folder)  # noqa: PTH111 (never raises)


# A command that takes `folder: Folder = Path()` gets a `-C` from before its name or after it.
Folder = Annotated[
    Path,
    typer.Option(
        "-C",
        metavar="DIR",
        help="The fleet's folder, if it is not the current one.",
        show_default=False,
        callback=_after_earlier_folder,
    ),
]


def fail(why: str, status: int = WRONG_CALL) -> NoReturn:
    typer.echo(why, err=True)
    raise typer.Exit(status)


def open_fleet(folder: Path, *, offline: bool = False) -> "Fleet":
    """Load the fleet and apply its network settings, or exit with what makes it unusable."""
    from mxfleet import net
    from mxfleet.config import ConfigError, load_fleet

    try:
        fleet = load_fleet(folder, offline=offline)
    except ConfigError as error:
        fail(str(error))
    net.configure(fleet.network)
    return fleet

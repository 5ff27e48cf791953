"""`mxfleet backup` and `mxfleet restore`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mxfleet.cli.options import FAILURE, Folder, fail, open_fleet
from mxfleet.cli.questions import agrees
from mxfleet.cli.stored import with_database

if TYPE_CHECKING:
    from mxfleet.config import Fleet
    from mxfleet.fleet.admin.archive import Manifest
    from mxfleet.store.database import Database

ON_POSTGRESQL = (
    "This fleet's state is in PostgreSQL. Copy it with pg_dump, and keep MXFLEET_SECRET. To go "
    "back to a copy: stop every launcher, run pg_restore, then `mxfleet restore --mark-only`."
)
AFTERWARDS = "Commands that were asked for before now will be refused: they may have run already."


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Compressed if it ends in .gz.")],
    folder: Folder = Path(),
) -> None:
    """Copy the fleet's state to a file, also while it runs.

    The file holds keys and messages, unencrypted. Configs and .env are not in it.

    Example: mxfleet backup /backups/fleet.tar.gz
    """
    from mxfleet.fleet.admin.archive import BackupError
    from mxfleet.fleet.admin.backup import back_up

    fleet = open_fleet(folder)
    if fleet.postgres:
        fail(ON_POSTGRESQL, FAILURE)
    try:
        stores = back_up(fleet.data, file)
    except BackupError as error:
        fail(str(error), FAILURE)
    except OSError as error:
        fail(f"No backup was written to {file}: {error}", FAILURE)
    typer.echo(f"wrote {file}: the database, and the keys of {stores} agent{'s' * (stores != 1)}")
    typer.echo("Guard it as you do .env, which is not in it.")


def restore(
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="From `mxfleet backup`.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the present state without asking.")
    ] = False,
    mark_only: Annotated[
        bool,
        typer.Option("--mark-only", help="No FILE: pg_restore or a snapshot has set it back."),
    ] = False,
    folder: Folder = Path(),
) -> None:
    """Set a stopped fleet's state back to a backup.

    Afterwards, commands that were asked for earlier are refused, and other messages are answered.

    Example: mxfleet restore /backups/fleet.tar.gz
    """
    from mxfleet.fleet.admin.archive import BackupError
    from mxfleet.fleet.process.lock import AlreadyRunning

    if bool(file) == mark_only:
        fail("Give either a backup's FILE or --mark-only.")
    fleet = open_fleet(folder)
    try:
        if file:
            _from_file(fleet, file, force)
        else:
            with_database(fleet, lambda database: _mark(fleet, database))
    except AlreadyRunning:
        fail("A launcher is running on this state. Run `mxfleet stop` first.", FAILURE)
    except BackupError as error:
        fail(str(error), FAILURE)
    except OSError as error:
        fail(f"Cannot restore: {error}", FAILURE)
    typer.echo(AFTERWARDS)


def _from_file(fleet: "Fleet", file: Path, force: bool) -> None:
    from mxfleet.core.text.command_parser import visible
    from mxfleet.fleet.admin import backup as state

    def may_replace(manifest: "Manifest") -> bool:
        made_at = visible(manifest.made_at)
        return force or agrees(f"Replace the state in {fleet.data} with that of {made_at}?")

    if fleet.postgres:
        fail(ON_POSTGRESQL, FAILURE)
    manifest, aside = state.restore(fleet.data, file, may_replace)
    typer.echo(f"Restored the state of {visible(manifest.made_at)}.")
    if aside:
        typer.echo(f"What it replaced is in {aside}. Delete that once all is well.")


async def _mark(fleet: "Fleet", database: "Database") -> None:
    from mxfleet.fleet.process.lock import AlreadyRunning, launcher_lock
    from mxfleet.store import leases, restores

    if database.shared and (await leases.standing(database)).launchers:
        raise AlreadyRunning
    with launcher_lock(fleet.data):
        await restores.mark(database, time.time())

"""`mxfleet new`."""

from pathlib import Path
from typing import Annotated

import typer

from mxfleet.cli.options import FAILURE, Folder, fail


def new(
    agent_id: Annotated[str, typer.Argument(metavar="ID", help="The name of its folder.")],
    folder: Folder = Path(),
) -> None:
    """Add one agent to the fleet.

    Example: mxfleet new helpdesk
    """
    from mxfleet.config import ConfigError
    from mxfleet.config.scaffold import write_agent

    try:
        unset = write_agent(folder, agent_id)
    except ConfigError as error:
        fail(str(error))
    except OSError as error:
        fail(f"Cannot write {error.filename}: {error.strerror}", FAILURE)
    typer.echo(f"wrote {folder / 'agents' / agent_id}\n\nNext:")
    if unset:
        typer.echo(f"  Fill in, in {folder / '.env'}: {', '.join(unset)}")
    typer.echo(f"  mxfleet check\n  mxfleet run {agent_id}")

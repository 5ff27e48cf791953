"""`mxfleet completion`, and shell completion of agent IDs."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

VARIABLE = "_MXFLEET_COMPLETE"  # The shell's script asks for completions by setting it.

Shell = Literal["bash", "zsh", "fish"]


def completion(shell: Annotated[Shell, typer.Argument(metavar="bash|zsh|fish")]) -> None:
    """Print the script that makes a shell complete commands, options and agents' IDs.

    Put the example in ~/.bashrc or ~/.zshrc. For fish: mxfleet completion fish | source

    Example: eval "$(mxfleet completion bash)"
    """
    from typer._completion_shared import get_completion_script

    typer.echo(get_completion_script(prog_name="mxfleet", complete_var=VARIABLE, shell=shell))


def agent_ids(context: typer.Context, incomplete: str) -> list[str]:
    """Complete an agent ID. Only folder names are read, so a key press never runs a plugin."""
    given = (each.params.get("folder") for each in (context, context.parent) if each)
    folder = Path(next(filter(None, given), "."))
    names = (path.parent.name for path in folder.glob("agents/*/config.yaml"))
    return sorted(name for name in names if name.startswith(incomplete) and name.isprintable())


def answer_if_asked() -> None:
    """Enable Typer's completion if the shell's script started this process."""
    if os.environ.get(VARIABLE):
        from typer._completion_classes import completion_init

        completion_init()

"""Arguments that name agents, and functions that look those agents up."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mxfleet.cli.completion import agent_ids
from mxfleet.cli.options import fail, open_fleet
from mxfleet.core.text.command_parser import visible

if TYPE_CHECKING:
    from mxfleet.config import Fleet
    from mxfleet.core.values.agent import Agent

AgentId = Annotated[
    str,
    typer.Argument(metavar="ID", help="The name of the agent's folder.", autocompletion=agent_ids),
]
OnlyAgents = Annotated[
    list[str] | None,
    typer.Argument(metavar="[ID]...", help="Only these agents.", autocompletion=agent_ids),
]
RepoFolder = Annotated[
    Path | None,
    typer.Option("--repo", metavar="DIR", help="Work in this folder, not in the agent's repos."),
]


def require_known(fleet: "Fleet", *agent_ids: str) -> None:
    """Exit with a hint if the fleet has no config for one of the agents."""
    from mxfleet.fleet.assembly import roster

    if why := roster.check_known(agent_ids, sorted(roster.known(fleet))):
        fail(why)


def require_agent(fleet: "Fleet", agent_id: str) -> "Agent":
    """Return the agent, or exit with the errors in its config."""
    require_known(fleet, agent_id)
    if agent_id not in fleet.agents:
        disabled = f"{agent_id} is disabled and its config is incomplete; enable it, then check it"
        fail("\n".join(map(str, fleet.broken.get(agent_id, [disabled]))))
    return fleet.agents[agent_id]


def offline_agent(folder: Path, agent_id: str, repo: Path | None) -> tuple["Fleet", "Agent"]:
    """Load an agent for use in a terminal. It may be disabled, and needs no Matrix account."""
    from dataclasses import replace

    from mxfleet.core.values.workspace import Workspace

    fleet = open_fleet(folder, offline=True)
    agent = require_agent(fleet, agent_id)
    if repo is None:
        return fleet, agent
    root = Path(os.path.realpath(os.path.expanduser(repo)))  # noqa: PTH111 (never raises)
    if not os.path.isdir(root):  # noqa: PTH112 (never raises)
        fail(visible(f"--repo takes a folder, and {repo} is not one"))
    workspace = replace(agent.workspace or Workspace({}), repos={root.name or "root": root})
    return fleet, replace(agent, workspace=workspace)

"""The agent that a command names."""

from typing import TYPE_CHECKING, Annotated

import typer

from mxfleet.cli.options import fail

if TYPE_CHECKING:
    from mxfleet.config import Fleet
    from mxfleet.core.agent import Agent

AgentId = Annotated[str, typer.Argument(metavar="ID", help="The name of the agent's folder.")]


def require_known(fleet: "Fleet", agent_id: str) -> None:
    from mxfleet.core.words import closest, visible

    known = sorted({*fleet.agents, *fleet.disabled, *fleet.broken})
    if agent_id not in known:
        guess = closest(agent_id, known)
        hint = f"did you mean {guess}?" if guess else f"it has: {', '.join(known) or 'none'}"
        fail(visible(f"the fleet has no agent {agent_id}; {hint}"))


def require_agent(fleet: "Fleet", agent_id: str) -> "Agent":
    require_known(fleet, agent_id)
    if agent_id not in fleet.agents:
        disabled = f"{agent_id} is disabled and its config is incomplete; enable it, then check it"
        fail("\n".join(map(str, fleet.broken.get(agent_id, [disabled]))))
    return fleet.agents[agent_id]

"""Decides which agents a launcher can run, and merges reloaded configs into the fleet."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from mxfleet.config import Fleet
from mxfleet.core.text.command_parser import closest, visible
from mxfleet.core.values.agent import Agent


def known(fleet: Fleet) -> set[str]:
    """Return the ID of every agent that has a config, even a disabled or broken one."""
    return {*fleet.agents, *fleet.disabled, *fleet.broken}


def check_known(agent_ids: Sequence[str], valid: Sequence[str]) -> str:
    """Return an error with a hint for the first unknown ID, or "" if all are known."""
    for agent_id in agent_ids:
        if agent_id not in valid:
            guess = closest(agent_id, valid)
            hint = f"did you mean {guess}?" if guess else f"it has: {', '.join(valid) or 'none'}"
            return visible(f"the fleet has no agent {agent_id}; {hint}")
    return ""


def enabled(fleet: Fleet) -> list[Agent]:
    """Return the agents that have a valid config and are not disabled."""
    return [agent for agent in fleet.agents.values() if agent.id not in fleet.disabled]


def runnable(fleet: Fleet) -> list[str]:
    """Return the IDs of enabled agents that have a Matrix account or that another agent may ask."""
    agents = enabled(fleet)
    asked = {name for agent in agents for tool in agent.tools for name in tool.agents}
    return [agent.id for agent in agents if agent.matrix or agent.id in asked]


def check_startable(fleet: Fleet, agent_id: str) -> str:
    """Return why a known agent cannot be started, or "" if it can.

    Config errors are not checked.
    """
    file = f"agents/{agent_id}/config.yaml"
    if agent_id in fleet.disabled:
        return f"{agent_id} is disabled; set `enabled: true` in {file}"
    if agent_id not in fleet.broken and agent_id not in runnable(fleet):
        return f"{agent_id} has no matrix section; add one to {file}"
    return ""


def updated(old: Fleet, new: Fleet, only: Collection[str] | None = None) -> Fleet:
    """Merge the new configs of `only`, or of all agents.

    An agent whose new config is broken keeps its old one.
    """
    reloaded = known(old) | known(new) if only is None else set(only)
    last_good = {agent.id: agent for agent in enabled(old)}
    agents = {name: agent for name, agent in old.agents.items() if name not in reloaded}
    agents |= {name: agent for name, agent in new.agents.items() if name in reloaded}
    agents |= {name: last_good[name] for name in reloaded & new.broken.keys() & last_good.keys()}
    broken = {name: found for name, found in old.broken.items() if name not in reloaded}
    broken |= {name: found for name, found in new.broken.items() if name in reloaded}
    warnings = {name: (new if name in reloaded else old).warnings.get(name, ()) for name in agents}
    user_ids = {**new.user_ids, **{name: a.user_id for name, a in agents.items() if a.user_id}}
    return replace(
        old,
        agents=dict(sorted(agents.items())),
        disabled=(old.disabled - reloaded) | (new.disabled & reloaded),
        broken=broken,
        warnings=warnings,
        host_files=new.host_files,
        user_ids=user_ids,
        # Old secrets stay masked, because a running turn may still see them.
        secrets=old.secrets | new.secrets,
        private=tuple(dict.fromkeys((*old.private, *new.private))),
    )

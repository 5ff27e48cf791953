"""Which of a fleet's agents a launcher can run, and how a new reading of the configs applies."""

from collections.abc import Collection
from dataclasses import replace

from mxfleet.config import Fleet
from mxfleet.core.values.agent import Agent


def known(fleet: Fleet) -> set[str]:
    return {*fleet.agents, *fleet.disabled, *fleet.broken}


def enabled(fleet: Fleet) -> list[Agent]:
    return [agent for agent in fleet.agents.values() if agent.id not in fleet.disabled]


def runnable(fleet: Fleet) -> list[str]:
    """An agent without an account has work here only if another may ask it."""
    agents = enabled(fleet)
    asked = {name for agent in agents for tool in agent.tools for name in tool.agents}
    return [agent.id for agent in agents if agent.matrix or agent.id in asked]


def objection(fleet: Fleet, agent_id: str) -> str:
    """Why a known agent whose config is not broken cannot be started, if it cannot."""
    file = f"agents/{agent_id}/config.yaml"
    if agent_id in fleet.disabled:
        return f"{agent_id} is disabled; set `enabled: true` in {file}"
    if agent_id not in fleet.broken and agent_id not in runnable(fleet):
        return f"{agent_id} has no matrix section; add one to {file}"
    return ""


def updated(old: Fleet, new: Fleet, only: Collection[str] | None = None) -> Fleet:
    """The new reading of all agents or of some. One that it finds broken keeps its last config."""
    fresh = known(old) | known(new) if only is None else set(only)
    sound = {agent.id: agent for agent in enabled(old)}
    agents = {name: agent for name, agent in old.agents.items() if name not in fresh}
    agents |= {name: agent for name, agent in new.agents.items() if name in fresh}
    agents |= {name: sound[name] for name in fresh & new.broken.keys() & sound.keys()}
    broken = {name: found for name, found in old.broken.items() if name not in fresh}
    broken |= {name: found for name, found in new.broken.items() if name in fresh}
    user_ids = {**new.user_ids, **{name: a.user_id for name, a in agents.items() if a.user_id}}
    return replace(
        old,
        agents=dict(sorted(agents.items())),
        disabled=(old.disabled - fresh) | (new.disabled & fresh),
        broken=broken,
        user_ids=user_ids,
        # What was secret stays so: a turn that is under way may still come across it.
        secrets=old.secrets | new.secrets,
        private=tuple(dict.fromkeys((*old.private, *new.private))),
    )

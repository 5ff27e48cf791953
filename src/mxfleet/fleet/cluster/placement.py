"""Assigns agents to launchers. Each launcher computes this alone, and all get the same result."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set

from mxfleet.core.values.agent import Agent

Team = frozenset[str]


def teams(agents: Iterable[Agent]) -> list[Team]:
    """Group the agents that ask one another, since they must run in one process."""
    team_of: dict[str, Team] = {}
    for agent in agents:
        names = {agent.id, *(name for tool in agent.tools for name in tool.agents)}
        team = frozenset(names).union(*(team_of.get(name, ()) for name in names))
        team_of |= dict.fromkeys(team, team)
    return sorted(set(team_of.values()), key=min)


def assign(
    offers: Mapping[str, Set[str]], owners: Mapping[str, str], together: Iterable[Team]
) -> dict[str, str]:
    """Choose a launcher for each offered agent. An agent moves only if that balances the load."""
    units = _units(offers, together)
    placed: dict[Team, str] = {}
    load: Counter[str] = Counter()

    def place(team: Team, launcher: str) -> None:
        if team in placed:
            load[placed[team]] -= len(team)
        placed[team] = launcher
        load[launcher] += len(team)

    for team, capable in units.items():
        if present := [owners[name] for name in sorted(team) if owners.get(name) in capable]:
            place(team, present[0])
    for team, capable in units.items():
        if team not in placed:
            place(team, min(capable, key=load.__getitem__))
    moved = True
    while moved:
        moved = False
        for team, capable in units.items():
            lightest = min(capable, key=load.__getitem__)
            if load[placed[team]] - load[lightest] > len(team):
                place(team, lightest)
                moved = True
    return {name: launcher for team, launcher in placed.items() for name in team}


def _units(offers: Mapping[str, Set[str]], together: Iterable[Team]) -> dict[Team, list[str]]:
    """Return the groups that are placed together, each with the launchers that can run it."""

    def capable(team: Team) -> list[str]:
        return sorted(launcher for launcher, offered in offers.items() if team <= offered)

    offered = frozenset[str]().union(*offers.values())
    whole = [part for team in together if (part := team & offered) and capable(part)]
    alone = [frozenset([name]) for name in offered.difference(*whole)]
    return {team: capable(team) for team in sorted(whole + alone, key=min)}

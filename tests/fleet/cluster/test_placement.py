from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from mxfleet.core.values.agent import Agent
from mxfleet.core.values.settings import ToolSettings
from mxfleet.fleet.cluster.placement import assign, teams

AGENTS, LAUNCHERS = list("abcdefghij"), ["x", "y", "z"]
OWNERS = st.dictionaries(st.sampled_from(AGENTS), st.sampled_from([*LAUNCHERS, "dead"]))
OFFERS = st.dictionaries(st.sampled_from(LAUNCHERS), st.frozensets(st.sampled_from(AGENTS)))
ALL = dict.fromkeys(LAUNCHERS, frozenset(AGENTS))


def asking(name, *others):
    return Agent(name, tools=(ToolSettings("ask_agent", agents=others),))


@given(OFFERS, OWNERS)
def test_every_agent_on_offer_goes_to_a_launcher_that_offers_it_and_then_stays(offers, owners):
    together = [frozenset("abc"), frozenset("de")]
    allotted = assign(offers, owners, together)
    assert allotted.keys() == set().union(*offers.values())
    assert all(agent in offers[launcher] for agent, launcher in allotted.items())
    assert assign(dict(reversed(offers.items())), owners, together) == allotted
    assert assign(offers, allotted, together) == allotted


@given(OWNERS)
def test_the_load_ends_up_even(owners):
    assert sorted(Counter(assign(ALL, owners, []).values()).values()) == [3, 3, 4]


def test_only_the_agents_of_a_dead_launcher_move():
    before = assign(ALL, {}, [])
    after = assign({name: ALL[name] for name in "xy"}, before, [])
    assert {before[agent] for agent in AGENTS if before[agent] != after[agent]} == {"z"}


@given(OWNERS)
def test_agents_that_ask_one_another_stay_together(owners):
    found = teams([asking("a", "b"), asking("c", "d"), asking("e", "b", "d"), Agent("f")])
    assert found == [frozenset("abcde"), frozenset("f")]
    allotted = assign(ALL, owners, found)
    assert len({allotted[name] for name in "abcde"}) == 1

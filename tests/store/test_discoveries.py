from dataclasses import replace
from pathlib import Path

from mxfleet.core.render.discovery import DiscoveryRun, Output, Stage, State
from mxfleet.core.values.llm import Usage
from mxfleet.store import discoveries

ROOT = "/srv/caf\udce9"
RUN = DiscoveryRun(
    "a1", "coder", "shop", ROOT, "why \0?", "@ana:example.org", "room", usage=Usage(1, 2, None)
)
OUTPUTS = {Stage.FILTER: Output(("año.py",), (0.5,), {"patterns": ("a|b",)})}


async def test_only_its_last_holder_writes_to_a_run(database):
    done = replace(RUN, state=State.COMPLETED, seconds={Stage.LIST: 0.25})
    await discoveries.hold(database, RUN, "first", 1.0)
    await discoveries.hold(database, RUN, "second", 2.0)
    assert not await database.write(lambda db: discoveries.save(db, done, "first", 3.0, OUTPUTS))
    assert await discoveries.latest(database, "coder", "room", Path(ROOT)) is None
    assert await database.write(lambda db: discoveries.save(db, done, "second", 3.0, OUTPUTS))
    assert await discoveries.latest(database, "coder", "room", Path(ROOT)) == done
    assert await discoveries.outputs(database, RUN.id) == OUTPUTS
    await discoveries.forget(database, "coder", "room")
    assert await discoveries.get(database, RUN.id) is None


async def test_each_agent_keeps_only_its_newest_runs(database, monkeypatch):
    monkeypatch.setattr(discoveries, "MAX_RUNS", 2)
    for age, agent in enumerate(["coder", "coder", "coder", "writer"]):
        await discoveries.hold(database, replace(RUN, id=str(age), agent=agent), "", 10.0 - age)
    for before, left in ((0.0, "013"), (9.5, "03")):
        await discoveries.erase(database, "coder", before)
        assert [each for each in "0123" if await discoveries.get(database, each)] == list(left)

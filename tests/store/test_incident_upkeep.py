"""The queries for counting, pruning and timelines, on both databases."""

from dataclasses import replace

from kit.turns import message

from mxfleet.core.policy.audit import AuditRecord
from mxfleet.core.values.incident import Event, Incident
from mxfleet.core.values.journal import Answered, Turn
from mxfleet.store import audit, audit_index, incident_upkeep, journal, retention, threads
from mxfleet.store.database import open_database
from mxfleet.store.inbox import Inbox
from mxfleet.store.incidents import Incidents
from mxfleet.store.postgres.move import move_tables
from mxfleet.store.postgres.server import open_server

FIRING = Incident("a", "in", "!room", "k", "T", "", (), events=(Event("fired", 1),))


async def test_incidents_are_counted_listed_and_deleted_for_one_agent(database):
    acked = replace(FIRING, id="b", ack=Event("acknowledged", 2))
    every = [FIRING, acked, replace(FIRING, id="c", resolved_at=1)]
    for agent in ("ops", "other"):
        await Inbox(database, agent, "matrix").add([], {}, 1, incidents=every)
    counts = await incident_upkeep.count_open(database, ["ops", "idle"])
    assert counts.keys() == {"ops", "idle"} and not any(counts["idle"].values())
    assert counts["ops"] == {"firing": 1, "acknowledged": 1, "silenced": 0}
    assert {each.id async for each in incident_upkeep.each_open(database, "ops")} == {"a", "b"}
    await incident_upkeep.delete_resolved(database, "ops", 5)
    await retention.prune(database, "ops", 1e9, 1)
    ops, other = Incidents(database, "ops"), Incidents(database, "other")
    assert [each.id for each in await ops.most_urgent_in("!room", 9)] == ["a", "b"]
    assert not await ops.last_resolved_in("!room") and await other.last_resolved_in("!room")


async def test_a_thread_and_a_rooms_audit_records_are_found(database):
    asked = message("why?", thread="$t")
    (turn,) = await Inbox(database, "ops", "matrix").add([Turn(asked, ())], {}, 1)
    await journal.append(database, "ops", [journal.Addition(turn, [Answered("0", "so")])])
    assert await threads.announced_by(database, "ops", "!room", asked.id) == "$t"
    thread = await threads.read(database, "ops", "!room", "$t")
    assert thread == threads.Thread({asked.id}, [(turn.user, Answered("0", "so"))])
    fields = "ops", "refused", "@a:b", "", "df", "ssh", "", "!room", "$1", False
    own = AuditRecord("1970-01-01T00:00:09+00:00", *fields)
    records = [own, replace(own, room="!other"), replace(own, agent="other")]
    await database.write(lambda db: audit.append(db, records))
    assert [page async for page in audit_index.in_room(database, "ops", "!room", 5.0)] == [[own]]


async def test_a_move_to_postgresql_carries_the_incidents(tmp_path, postgres):
    async with open_database(tmp_path / "data") as database:
        await Inbox(database, "ops", "matrix").add([], {}, 1, incidents=[FIRING])
    async with open_server(postgres) as server:
        await move_tables(tmp_path / "data", server)
    async with open_database(tmp_path / "data", postgres) as database:
        assert await Incidents(database, "ops").get("a") == replace(FIRING, version=1)

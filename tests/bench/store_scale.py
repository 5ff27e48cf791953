"""The time of audit searches on a large log, and of taking in and resuming a backlog of alerts.

    python tests/bench/store_scale.py [--entries 1000000] [--postgresql]

The log has an entry every 30 s, from 3 agents, 50 people and 300 hosts. It is stored without an
index, as an older release left it. A search's time leaves out the start of the command.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from kit.postgres import SECRET, run_postgres

from mxfleet.core.policy.audit import AuditRecord
from mxfleet.core.policy.audit_report import Viewer
from mxfleet.core.values.actions import Announce
from mxfleet.core.values.database import Postgres
from mxfleet.core.values.journal import Turn
from mxfleet.core.values.messages import Conversation, Message
from mxfleet.core.values.people import Sender
from mxfleet.core.webhooks.alertmanager import Posted
from mxfleet.store import alerts, audit_index, codec
from mxfleet.store.audit_index import Filter
from mxfleet.store.database import open_database
from mxfleet.store.inbox import Inbox


def moment(number):
    return datetime.fromtimestamp(1_700_000_000 + 30 * number, UTC)


def entries(numbers):
    fields = ("%s", "agent%d", "finished", "@user%d:x", "web%d", "systemctl restart nginx", "ssh")
    shape = codec.encode(AuditRecord(*fields, "DEVICE", "!room%d", "$" + "e" * 43, False))
    for n in numbers:
        user = 999 if n == 1 else n % 50
        yield n, shape % (moment(n).isoformat(), n % 3, user, n % 300, n % 7), "0" * 64


def fill(database, numbers, db):
    if database.server:
        database.server.link.copy("audit", ["number", "record", "hash"], entries(numbers))
    else:
        db.executemany("INSERT INTO audit VALUES (?, ?, ?)", entries(numbers))


async def report(name, work, times=3):
    took = []
    for _ in range(times):
        began = time.perf_counter()
        count = await work()
        took.append(time.perf_counter() - began)
    print(f"{name:52} {count:>7} rows  {min(took):.3f} to {max(took):.3f} s", flush=True)


async def searches(database, size):
    async def search(wanted):
        return sum([len(page) async for page in audit_index.search(database, wanted)])

    async def latest(viewer):
        return len(await audit_index.latest(database, viewer, 10))

    for name, wanted in {
        "--since, the last two hours": Filter(since=moment(size - 240)),
        "--until, the first two hours": Filter(until=moment(240)),
        "--agent, none": Filter(agent="other"),
        "--user, one old entry": Filter(user="@user999:x"),
        "--target": Filter(target="web7"),
        "--agent --since": Filter(agent="agent1", since=moment(size - 240)),
        "--user --since, from the start": Filter(user="@user999:x", since=moment(0)),
        "--agent --user --target, which never meet": Filter("agent0", "@user1:x", "web1"),
    }.items():
        await report(f"audit {name}", partial(search, wanted))
    hosts = frozenset(f"web{n}" for n in range(300))
    for name, viewer in {
        "one old entry": Viewer("agent1", "@user999:x", frozenset(), None),
        "300 hosts in reach": Viewer("agent1", "@user1:x", hosts, None),
        "300 hosts, in a quiet room": Viewer("agent1", "@user1:x", hosts, "!quiet"),
        "200 hosts that the agent never used": Viewer(
            "agent0", "@new:x", frozenset(f"web{n}" for n in range(300) if n % 3), "!room1"
        ),
    }.items():
        await report(f"!audit, {name}", partial(latest, viewer))


async def backlog(database):
    inbox, batches = Inbox(database, "ops", "matrix"), iter(range(0, 50_000, 1000))

    async def take():
        start, where, sender = next(batches), Conversation("!room"), Sender("webhook:alerts")
        posted = {f"{n}": Posted(f"alert:{n}", True, 0) for n in range(start, start + 1000)}
        await alerts.recall(database, "ops", posted)
        triggers = [Message(each.trigger, where, sender, 0, "Down") for each in posted.values()]
        turns = [Turn(trigger, (Announce("x" * 200),)) for trigger in triggers]
        notes = alerts.as_notes(posted)
        return len(await inbox.add(turns, notes, 0, dict.fromkeys(notes), 50_000))

    async def resume():
        return len(await inbox.unfinished())

    await report("store 1,000 alerts, up to 50,000", take, 50)
    await report("read the backlog at a start", resume, 1)


async def main(opening, size):
    async with opening() as database:
        for start in range(1, size + 1, 10_000):
            numbers = range(start, min(start + 10_000, size + 1))
            await database.write(partial(fill, database, numbers))
    began = time.perf_counter()
    async with opening() as database:
        print(f"indexed {size:,} entries in {time.perf_counter() - began:.0f} s", flush=True)
        await searches(database, size)
        await backlog(database)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--postgresql", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder, postgres = Path(stack.enter_context(tempfile.TemporaryDirectory())), None
        if options.postgresql:
            postgres = Postgres(stack.enter_context(run_postgres()).new_database(), SECRET)
        asyncio.run(main(partial(open_database, folder, postgres), options.entries))

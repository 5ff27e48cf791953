"""Starts and stops what the demo needs: the SSH hosts, the fleet, two people and their rooms."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from mxfleet import net
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.settings import MatrixAccount
from mxfleet.demo import DemoError, alert, web
from mxfleet.demo.host import open_host
from mxfleet.demo.launcher import Launcher, open_launcher, write_folder
from mxfleet.demo.model import ModelChoice
from mxfleet.demo.synapse import Account, Synapse
from mxfleet.matrix.account.session import note
from mxfleet.matrix.api import path
from mxfleet.matrix.user import User, open_user
from mxfleet.store.database import Database, open_database

AGENTS = ("ops", "assistant", "coder")
YOU, COLLEAGUE = "ana", "bo"
SHARED = "room"
JOIN_TIMEOUT = 120.0


@dataclass(frozen=True)
class Room:
    """A Matrix room, and the agent that is in it."""

    name: str
    id: str
    agent: Agent

    @property
    def direct(self) -> bool:
        """Whether this is a direct chat, and not the shared room."""
        return self.name != SHARED


@dataclass(frozen=True)
class Demo:
    """The running parts of the demo."""

    synapse: Synapse
    launcher: Launcher
    database: Database  # The fleet's database.
    people: Mapping[str, User]
    rooms: Mapping[str, Room]  # By name.
    monitor: alert.Monitor
    login: Account
    recovery_key: str = field(repr=False)


@asynccontextmanager
async def open_demo(
    folder: Path, synapse: Synapse, model: ModelChoice | None
) -> AsyncIterator[Demo]:
    """Register the accounts, start the SSH hosts and the launcher, and create the rooms."""
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        host = await enter(open_host(folder / "host"))
        web_hosts = await enter(web.open_web_hosts(folder))
        agents = {name: await synapse.register(name) for name in AGENTS}
        accounts = {name: await synapse.register(name) for name in (YOU, COLLEAGUE)}
        http = await enter(net.session())
        people = {}
        # Sign the people in first, because the launcher pins their identities when it starts.
        for name, account in accounts.items():
            signed_in = MatrixAccount(synapse.url, account.user_id, account.access_token)
            people[name] = await enter(open_user(signed_in, http=http, folder=folder / name))
        oncall = [person.id for person in people.values()]
        write_folder(folder / "fleet", synapse.url, agents, oncall, host, model)
        web.add_to_config(folder / "fleet" / "agents" / "ops" / "config.yaml", web_hosts)
        monitor = alert.Monitor(web_hosts[alert.HOST].home, http)
        monitor.add_to_fleet(folder / "fleet", *oncall)
        launcher = await enter(open_launcher(folder / "fleet", model))
        database = await enter(open_database(launcher.fleet.data))
        rooms = await _make_rooms(people[YOU], people[COLLEAGUE], launcher.fleet.agents)
        key = await people[YOU].connection.notes.get(note(people[YOU].id, "recovery_key"))
        yield Demo(synapse, launcher, database, people, rooms, monitor, accounts[YOU], key or "")


async def _make_rooms(you: User, colleague: User, agents: Mapping[str, Agent]) -> dict[str, Room]:
    rooms = {
        name: Room(name, await you.create_room([agents[name].user_id], direct=True), agents[name])
        for name in AGENTS
    }
    shared = await you.create_room([agents["ops"].user_id, colleague.id], name="On call")
    await you.connection.api.call("PUT", path("directory", "room", alert.ROOM), {"room_id": shared})
    await colleague.join(shared)
    return rooms | {SHARED: Room(SHARED, shared, agents["ops"])}


async def wait_for_agents(demo: Demo) -> None:
    """Wait until each agent has joined its rooms. Raises `DemoError` on a timeout."""
    try:
        async with asyncio.timeout(JOIN_TIMEOUT):
            for room in demo.rooms.values():
                for name in [YOU] if room.direct else demo.people:
                    await demo.people[name].wait_for_members(room.id, room.agent.user_id)
    except TimeoutError:
        raise DemoError(f"The agents did not join. {demo.launcher.log_tail()}") from None

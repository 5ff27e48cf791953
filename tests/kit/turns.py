"""An agent's real worker, store and tools in this process, with a chat that only records.

local_agent.configure(rules=[...])
async with local_agent.running() as agent:
    await agent.take(message("!ping"))
    await agent.idle()
local_agent.chat.texts
"""

import itertools
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass

import pytest
import yaml

from kit.fleet import PING
from kit.person import eventually
from mxfleet.core.values.messages import Conversation, Deletion, Message
from mxfleet.core.values.people import Sender
from mxfleet.runtime.null_chat import NullChat

ANA, BO = "@ana:test.local", "@bo:test.local"

_numbers = itertools.count(1)


def message(text, user=ANA, *, room="!room", thread="", age=0):
    where, sent_at = Conversation(room, thread), time.time() - age
    return Message(f"${next(_numbers)}", where, Sender(user), sent_at, text, direct=True)


def deletion(event, user=ANA, *, room="!room"):
    return Deletion(f"${next(_numbers)}", Conversation(room), Sender(user), time.time(), event)


@dataclass
class Shown:
    room: str
    versions: list
    first: object = None  # The original post. Only this one causes a notification.


class RecordingChat(NullChat):
    """A chat that, like a homeserver, ignores a repeated key. It survives agent restarts."""

    def __init__(self):
        super().__init__()
        self.messages, self.reactions = {}, {}
        self._keys = set()
        self.absent = set()  # The people who are in no room.

    @property
    def texts(self):
        return [shown.versions[-1] for shown in self.messages.values()]

    async def shows(self, text):
        def matching():
            return next((each for each in self.texts if text in each), None)

        return await eventually(matching, lambda: f"{text!r}, and saw {self.texts}")

    async def send(self, to, post, key, *, replaces=""):
        if key not in self._keys:
            self._keys.add(key)
            self.messages.setdefault(replaces or key, Shown(to.room, [], post)).versions.append(
                post.text
            )
        return replaces or key

    async def members(self, room, among):
        return [user for user in among if user not in self.absent]

    async def preview(self, to, post, replaces):
        self.messages[replaces].versions.append(post.text)
        return True

    async def react(self, to, event, emoji, key, *, priority=None):
        self.reactions.setdefault(key, emoji)


class LocalAgent:
    def __init__(self, folder, name="ops"):
        self.folder, self.name = folder, name
        self.home = folder / "agents" / name
        self.home.mkdir(parents=True)
        self.chat = RecordingChat()
        self.configure()

    def configure(self, *, rules=(), plugin="", **config):
        from mxfleet.config import load_fleet

        account = {"homeserver": "http://127.0.0.1", "user_id": f"@{self.name}:test.local"}
        config |= {"matrix": account | {"access_token": "never-used"}, "rules": [PING, *rules]}
        config |= {"access": {"users": [ANA, BO]}}
        (self.home / "config.yaml").write_text(yaml.safe_dump(config))
        if plugin:
            (self.home / "plugin.py").write_text(plugin)
        self.fleet = load_fleet(self.folder, {})
        assert not self.fleet.broken
        self.agent = self.fleet.agents[self.name]

    @asynccontextmanager
    async def running(self, *, begin=True):
        """On exit, anything that is still running is cancelled."""
        import aiohttp

        from mxfleet.runtime.worker import open_worker
        from mxfleet.store.database import open_database

        async with (
            aiohttp.ClientSession() as self._http,
            open_database(self.fleet.data) as self.database,
            self.context_of(self.agent) as context,
            open_worker(context, "matrix") as self.worker,
        ):
            await self.worker.resume()
            if begin:
                self.worker.open()
            yield self

    def context_of(self, agent):
        """Open the context that a running worker would get from a reload to this config."""
        from mxfleet.fleet.assembly.agent_context import open_agent_context
        from mxfleet.fleet.assembly.fleet_context import FleetContext

        fleet = FleetContext(self.fleet, self.database, self._http)
        return open_agent_context(agent, self.chat, fleet)

    async def take(self, *triggers):
        from mxfleet.runtime.intake import Intake

        return await self.worker.submit(Intake().turns(self.agent, triggers, ()), {})

    async def idle(self):
        await eventually(lambda: not self.worker.tasks, lambda: f"an end to {self.chat.texts}")

    async def query(self, sql):
        return await self.database.write(lambda db: db.execute(sql).fetchall())


@pytest.fixture
def local_agent(tmp_path):
    return LocalAgent(tmp_path / "fleet")

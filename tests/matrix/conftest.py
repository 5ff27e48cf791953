"""An agent's side of Matrix with nothing behind it: what it accepts lands in a list."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kit.homeserver import unique
from kit.person import eventually
from yarl import URL

from mxfleet.core.values.agent import Agent
from mxfleet.core.values.messages import Conversation, Message, Post
from mxfleet.core.values.people import Access, People
from mxfleet.core.values.settings import MatrixAccount
from mxfleet.matrix import open_chat
from mxfleet.store.database import open_database
from mxfleet.store.kv import KVStore


class Bot:
    def __init__(self, account, agent, http, folder, notes):
        self.account, self.agent, self.id = account, agent, account.user_id
        self.http, self.folder, self.notes = http, folder, notes
        self.fleet = {self.id}
        self.triggers = []  # Repeats are kept, so that a test would see them.
        self.commits = 0
        self.crash_on = lambda triggers, changes: False
        self._stack = AsyncExitStack()

    def change(self, **matrix):
        self.agent = replace(self.agent, matrix=replace(self.agent.matrix, **matrix))

    def allow(self, **access):
        self.agent = replace(self.agent, access=replace(self.agent.access, **access))
        self.chat.agent = self.agent

    async def accept(self, triggers, changes):
        if self.crash_on(triggers, changes):
            raise OSError("the disk is gone")
        self.commits += 1
        self.triggers += triggers
        await asyncio.shield(self.notes.change(changes))

    async def start(self):
        opening = open_chat(
            self.agent,
            http=self.http,
            folder=self.folder,
            notes=self.notes,
            fleet_users=lambda: self.fleet,
        )
        self.chat = await self._stack.enter_async_context(opening)
        self.listening = asyncio.create_task(self.chat.listen(self.accept))
        self._stack.push_async_callback(self._stop_listening)
        await self.until(self.chat.synced.is_set)
        return self

    async def _stop_listening(self):
        self.listening.cancel()
        await asyncio.gather(self.listening, return_exceptions=True)

    async def stop(self):
        await self._stack.aclose()

    async def until(self, probe):
        def running():
            return self.listening.result() if self.listening.done() else probe()

        return await eventually(running, lambda: f"a condition, with {self.triggers[-5:]}")

    @property
    def texts(self):
        return [trigger.text for trigger in self.triggers if isinstance(trigger, Message)]

    async def got(self, event):
        return (await self.until(lambda: [t for t in self.triggers if t.id == event]))[0]

    async def hears(self, room, body="hello", extra=None):
        return await self.got(await room.send(body, extra))

    async def say(self, room, text, **more):
        return await self.chat.send(Conversation(room.id), Post(text), unique("key"), **more)


@pytest.fixture
async def bots(homeserver, tmp_path):
    """Makes agents that are not started yet. Keywords change their `MatrixAccount`."""
    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(aiohttp.ClientSession())
        database = await stack.enter_async_context(open_database(tmp_path))

        async def make(**matrix):
            name = unique("bot")
            account = await homeserver.register(name)
            settings = MatrixAccount(homeserver.url, account.user_id, account.access_token)
            access = Access(users=People(("@*:test.local",)))
            agent = Agent(name, matrix=replace(settings, **matrix), access=access)
            bot = Bot(account, agent, http, tmp_path / name, KVStore(database, name))
            stack.push_async_callback(bot.stop)
            return bot

        yield make


@pytest.fixture
async def bot(bots):
    return await (await bots()).start()


class Proxy:
    """Stands before the homeserver. `answer` may reply in its place; `edit` may change its JSON."""

    def __init__(self, upstream, http):
        self.upstream, self.http = upstream, http
        self.requests = []
        self.edit = lambda request, body: None

    async def answer(self, request):
        return None

    async def handle(self, request):
        data = await request.read()
        self.requests.append((request.path, data))
        if (response := await self.answer(request)) is not None:
            return response
        url = URL(self.upstream + request.raw_path, encoded=True)
        names = ("Authorization", "Content-Type")
        headers = {name: request.headers[name] for name in names if name in request.headers}
        async with self.http.request(request.method, url, data=data, headers=headers) as reply:
            if reply.content_type != "application/json":
                return web.Response(body=await reply.read(), status=reply.status)
            body = await reply.json()
        self.edit(request, body)
        return web.json_response(body, status=reply.status)

    def count(self, word):
        return sum(word in where for where, _ in self.requests)


@pytest.fixture
async def proxy(homeserver):
    async with aiohttp.ClientSession() as http:
        made = Proxy(homeserver.url, http)
        app = web.Application()
        app.router.add_route("*", "/{rest:.*}", made.handle)
        async with TestServer(app, host="127.0.0.1") as server:
            made.url = str(server.make_url("")).rstrip("/")
            yield made


@pytest.fixture
async def proxied(proxy, bots):
    return await (await bots(homeserver=proxy.url)).start()

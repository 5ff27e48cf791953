"""People at encrypted, cross-signed Matrix clients.

    async def test_ping(ana):
        room = await ana.dm("@ops:test.local")
        await room.ask("!ping", "pong")

`ana`, `bo` and `eve` last for a module; `await people("cy")` makes one for a single test. Outside
pytest: `async with new_person(homeserver, "ana", folder) as ana`.
"""

import asyncio
import re
import secrets
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field

import pytest

from kit.homeserver import unique

WAIT_TIMEOUT = 40

_last_expected = {}  # For each room, the last event that anyone waited for.


async def eventually(probe, what="", timeout=WAIT_TIMEOUT):
    """The first true value of `probe()`. `what` is a text, or a function that gives one."""
    deadline = asyncio.get_running_loop().time() + timeout
    while not (found := probe()):
        if asyncio.get_running_loop().time() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        await asyncio.sleep(0.01)
    return found


def pill(user, label, text):
    """The body and the other fields of a message that opens with a mention."""
    link = f'<a href="https://matrix.to/#/{user}">{label}</a>'
    markup = {"format": "org.matrix.custom.html", "formatted_body": f"{link}: {text}"}
    return f"{label}: {text}", markup | {"m.mentions": {"user_ids": [user]}}


def in_thread(root):
    """Return the fields that put a message in a thread."""
    return {"m.relates_to": {"rel_type": "m.thread", "event_id": root}}


@dataclass
class Answer:
    """Someone else's message, with its edits applied."""

    id: str
    sender: str
    events: list = field(default_factory=list)  # `Seen`: the message, then each edit.
    position: int = 0  # The last event's index in the room's `events`.

    @property
    def versions(self):
        """The content of the message and of each edit."""
        return [event.shown for event in self.events]

    @property
    def content(self):
        """The latest content."""
        return self.events[-1].shown

    @property
    def text(self):
        """The latest plain text."""
        return self.content.get("body", "")

    @property
    def html(self):
        """The latest HTML."""
        return self.content.get("formatted_body", "")

    @property
    def mentions(self):
        """The mentioned user IDs."""
        return self.content["m.mentions"].get("user_ids", [])

    @property
    def thread(self):
        """The thread's root event, or an empty string."""
        relation = self.events[0].content.get("m.relates_to", {})
        return relation["event_id"] if relation.get("rel_type") == "m.thread" else ""


@dataclass
class View:
    """A room as one person's device sees it."""

    person: "Person"
    id: str

    @property
    def events(self):
        """Everyone else's events, as `Seen`. `len(events)` is a position for `since`."""
        return self.person.seen[self.id]

    def answers(self, since=0, until=None):
        """The messages that are new or edited since a position, except test people's."""
        found = {}
        for position, event in enumerate(self.events[:until]):
            if event.type == "m.room.message" and event.sender not in Person.everyone:
                first = event.replaces or event.id
                answer = found.setdefault(first, Answer(first, event.sender))
                answer.events.append(event)
                answer.position = position
        return [answer for answer in found.values() if answer.position >= since]

    def shown(self, since=0):
        """Return the answers since a position, as one text."""
        return "\n".join(answer.text for answer in self.answers(since))

    async def send(self, body, extra=None):
        """Send a text message, and return its ID."""
        content = {"msgtype": "m.text", "body": body} | (extra or {})
        return await self.send_event("m.room.message", content)

    async def send_event(self, kind, content):
        """Send an event, and return its ID."""
        return await self.person.user.send(self.id, content, kind)

    async def send_plain(self, kind, content):
        """Send exactly this event, unencrypted even in an encrypted room."""
        where = ("rooms", self.id, "send", kind, secrets.token_hex(8))
        return (await self.person.request("PUT", *where, body=content))["event_id"]

    async def react(self, event, key):
        """React to an event."""
        relation = {"rel_type": "m.annotation", "event_id": event, "key": key}
        return await self.send_plain("m.reaction", {"m.relates_to": relation})

    async def send_file(self, name, media_type, data, caption=""):
        """Upload a file and send it."""
        from mxfleet.core.values.messages import File
        from mxfleet.matrix.media import upload

        connection = self.person.user.connection
        encrypt = (await connection.writable(self.id)).encrypted
        content = await upload(connection.api, File(name, media_type, data), encrypt=encrypt)
        return await self.send(caption or name, content | {"body": caption or name})

    async def download(self, answer):
        """Return the bytes of an answer's file."""
        from mxfleet.matrix.media import download, source_of

        return await download(self.person.user.connection.api, source_of(answer.content), 2**30)

    async def expect(self, pattern, since=0, timeout=WAIT_TIMEOUT):
        """Wait for an answer that matches the pattern, and return it."""

        def matches(answer):
            return re.search(pattern, answer.text, re.DOTALL)

        # The last edit of a slow answer is no new answer, if its draft already said the same.
        earlier = {each.id for each in self.answers(until=since) if matches(each)}

        def matching():
            return [a for a in self.answers(since) if matches(a) and a.id not in earlier]

        def wanted():
            return f"{pattern!r}, and saw {self.shown(since)[-800:]!r}"

        answer = (await eventually(matching, wanted, timeout))[0]
        _last_expected[self.id] = answer.events[-1].id
        return answer

    async def ask(self, body, pattern, extra=None):
        """Send a message, and wait for a new answer that matches the pattern."""
        # The answer to someone else may still be on its way here, and would be mistaken for ours.
        if last := _last_expected.get(self.id):
            with suppress(AssertionError):  # It never comes to a device that joined since.
                await eventually(lambda: any(each.id == last for each in self.events), timeout=3)
        since = len(self.events)
        await self.send(body, extra)
        return await self.expect(pattern, since)

    async def invite(self, user):
        """Invite a user."""
        await self.person.request("POST", "rooms", self.id, "invite", body={"user_id": user})

    async def joined(self, *users):
        """Wait until these users have joined."""
        async with asyncio.timeout(WAIT_TIMEOUT):
            await self.person.user.wait_for_members(self.id, *users)

    async def leave(self):
        """Leave the room."""
        await self.person.request("POST", "rooms", self.id, "leave", body={})


class Person:
    """A signed-in user, and the events that their device has received."""

    everyone = set()  # noqa: RUF012

    def __init__(self, homeserver, account, user, folder):
        self.homeserver, self.account, self.user, self.folder = homeserver, account, user, folder
        self.id = user.id
        self.device = user.connection.device
        self.seen = defaultdict(list)
        self.everyone.add(self.id)

    def view(self, room):
        """Return this person's view of a room."""
        return View(self, room)

    async def request(self, method, *segments, body=None):
        """Any request under /_matrix/client/v3, with this device's token."""
        from mxfleet.matrix.api import path

        return await self.user.connection.api.call(method, path(*segments), body)

    async def create_room(self, *invited, **options):
        """Does not wait for anyone to join. Options: encrypted, direct, and createRoom's own."""
        return self.view(await self.user.create_room(invited, **options))

    async def dm(self, agent, **options):
        """Create a direct chat, and wait until the agent has joined."""
        room = await self.create_room(agent, direct=True, **options)
        await room.joined(agent)
        return room

    async def room(self, *members, **options):
        """A room with agents (by ID) and people, all joined. Returns each person's view."""
        people = [member for member in members if isinstance(member, Person)]
        ids = [member.id if isinstance(member, Person) else member for member in members]
        room = await self.create_room(*ids, **options)
        for person in people:
            await person.user.join(room.id)
        views = [room, *(person.view(room.id) for person in people)]
        for view in views:
            await view.joined(*ids)
        return views

    def another_device(self):
        """For `async with`: the same account on a new device, which nothing has signed."""
        folder = self.folder / secrets.token_hex(4)
        return _signed_in(self.homeserver, self.account, folder, password=self.account.password)

    async def reset_identity(self):
        """New cross-signing keys, which sign this device."""
        await self.user.connection.encryption.reset_identity()

    async def master_key(self):
        """Fetch this person's master cross-signing key."""
        return (await self.user.connection.key_cache.fresh(self.id)).master


@asynccontextmanager
async def _signed_in(homeserver, account, folder, **credentials):
    import aiohttp

    from mxfleet.core.values.settings import MatrixAccount
    from mxfleet.matrix.user import open_user

    settings = MatrixAccount(homeserver.url, account.user_id, **credentials)
    async with (
        aiohttp.ClientSession() as http,
        open_user(settings, http=http, folder=folder) as user,
    ):
        person = Person(homeserver, account, user, folder)
        task = asyncio.create_task(user.listen(lambda seen: person.seen[seen.room].append(seen)))
        try:
            yield person
        finally:
            task.cancel()
            await asyncio.wait([task])
            if not task.cancelled():
                task.result()


@asynccontextmanager
async def new_person(homeserver, name, folder):
    """Register a user and sign in."""
    account = await homeserver.register(name)
    credentials = {"access_token": account.access_token, "password": account.password}
    async with _signed_in(homeserver, account, folder, **credentials) as person:
        yield person


@pytest.fixture
async def people(homeserver, tmp_path_factory):
    """A function that creates a person for one test."""
    async with AsyncExitStack() as stack:

        async def make(name):
            made = new_person(homeserver, unique(name), tmp_path_factory.mktemp(name))
            return await stack.enter_async_context(made)

        yield make


def _fixture(name):
    @pytest.fixture(scope="module", name=name)
    async def someone(homeserver, tmp_path_factory):
        async with new_person(homeserver, unique(name), tmp_path_factory.mktemp(name)) as person:
            yield person

    return someone


ana, bo, eve = _fixture("ana"), _fixture("bo"), _fixture("eve")

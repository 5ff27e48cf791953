"""A scripted model server, which speaks each of the four APIs.

llm = await model("hello")
llm = await model(Reply(calls=[("current_time", {})]), api="anthropic")
llm = await model([Reply(status=503), "second request, and all later ones"])
llm = await model(lambda seen: f"you said {seen.question}")
llm = await model("hello", provider="gemini")  # Or openai, azure, openrouter: with its rules.
llm.config, llm.settings(), llm.seen[0].results
"""

import asyncio
import inspect
from dataclasses import dataclass, field

import pytest

from kit import model_rules, model_wires

PATHS = {
    "anthropic": "/v1/messages",
    "responses": "/v1/responses",
    "chat": "/v1/chat/completions",
    "ollama": "/api/chat",
}
APIS = tuple(PATHS)
KEY = "sk-test-0123456789"


@dataclass
class Reply:
    """One scripted answer, or a scripted failure."""

    text: str | list = ""  # Sent word by word, or as the listed pieces. With `status`, the error.
    calls: list = field(default_factory=list)  # (tool, arguments)
    thought: str = ""
    cut_off: bool = False
    usage: tuple | None = None  # Tokens in and out; by default one for every four characters.
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0  # Seconds before each event.
    events: list | None = None  # Sent as they are, in place of all the above.
    # After `after` events the stream may "drop" its connection, "end", "stall" or send an "error".
    fault: str | None = None
    after: int = 3


def config_for(api, url, name):
    """A model as an agent's config names it."""
    config = {"model": name, "base_url": url}
    if api == "ollama":
        return config | {"provider": "ollama"}
    if api == "anthropic":
        return config | {"provider": "anthropic", "api_key": KEY}
    return config | {"provider": "openai", "api_key": KEY, "api": api, "base_url": f"{url}/v1"}


class ScriptedModel:
    """A server that answers from a script, and records requests in `seen`."""

    def __init__(self, script, api, provider=""):
        self.provider = provider
        self.refused = []  # Why each request that broke a rule was rejected.
        self.script = script
        self.api = api
        self.seen = []
        self.streaming = 0  # Replies under way: a client that hangs up ends one.

    @property
    def config(self):
        """The model's section in an agent's config."""
        return config_for(self.api, self.url, "scripted")

    def settings(self, **changes):
        """Return the `ModelSettings` for this server."""
        from mxfleet.core.values.settings import ModelSettings

        return ModelSettings(**self.config | changes)

    async def start(self):
        """Listen on a free loopback port."""
        from aiohttp import web

        app = web.Application(client_max_size=2**26)
        app.router.add_post(PATHS[self.api], self._answer)
        if self.provider == "azure" and self.api == "chat":
            app.router.add_post(PATHS["responses"], self._answer)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def stop(self):
        """Close the server."""
        await self._runner.cleanup()

    async def _reply_to(self, seen):
        reply = self.script
        if isinstance(reply, list):
            reply = reply[min(len(self.seen), len(reply)) - 1]
        if callable(reply):
            reply = reply(seen)
        if inspect.isawaitable(reply):
            reply = await reply
        return Reply(reply) if isinstance(reply, str) else reply

    async def _answer(self, request):
        from aiohttp import web

        self.api = next(api for api, path in PATHS.items() if path == request.path)
        try:
            model_rules.check(self.api, self.provider, await request.json())
            seen = model_wires.read(self.api, await request.json(), request.headers)
            seen.provider = self.provider
        except ValueError as error:
            self.refused.append(str(error))
            reply = Reply(str(error), status=400)
        else:
            self.seen.append(seen)
            reply = await self._reply_to(seen)
        if reply.status != 200:
            error = model_wires.error(self.api, reply.text or "scripted")
            return web.json_response(error, status=reply.status, headers=reply.headers)
        kind = "application/x-ndjson" if self.api == "ollama" else "text/event-stream"
        response = web.StreamResponse(headers={"Content-Type": kind})
        await response.prepare(request)
        self.streaming += 1
        try:
            await self._stream(request, response, reply, seen)
        finally:
            self.streaming -= 1
        return response

    async def _stream(self, request, response, reply, seen):
        events = model_wires.write(self.api, reply, seen) if reply.events is None else reply.events
        for event in events[: reply.after if reply.fault else None]:
            await asyncio.sleep(reply.delay)
            await response.write(model_wires.framed(self.api, event))
        match reply.fault:
            case "drop":
                request.transport.close()
            case "stall":
                await asyncio.Event().wait()
            case "error":
                error = model_wires.error(self.api, "overloaded mid-stream")
                await response.write(model_wires.framed(self.api, error))


@pytest.fixture
async def model():
    """Starts a server from a text, a `Reply`, a function of the request, or a list of those."""
    servers = []

    async def start(script, api="chat", provider=""):
        server = ScriptedModel(script, api, provider)
        await server.start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        await server.stop()

import asyncio
from contextlib import AsyncExitStack
from functools import partial

import pytest
from aiohttp import web

from mxfleet.fleet.http import connection_limits

REQUEST = b"GET / HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture
async def connect():
    """Opens a connection to a guarded server, whose `/busy` never ends its answer."""

    async def ok(request):
        return web.Response(text="fine")

    async def busy(request):
        await web.StreamResponse().prepare(request)
        await asyncio.Event().wait()

    connections = connection_limits.Connections()
    app = web.Application(middlewares=[connections.middleware])
    app.add_routes([web.get("/", ok), web.get("/busy", busy)])
    runner = web.AppRunner(app, shutdown_timeout=0.01)
    await runner.setup()
    protocol = partial(connections.guard, runner.server)
    server = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        stack.callback(server.close)

        async def opened(data):
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            stack.callback(writer.close)
            writer.write(data)
            return reader, writer

        yield opened


async def test_headers_that_drip_and_an_idle_connection_are_closed(connect, monkeypatch):
    monkeypatch.setattr(connection_limits, "IDLE_TIMEOUT", 1.0)
    idle, _ = await connect(REQUEST)
    reader, writer = await connect(b"GET / HTTP/1.1\r\nX: ")
    answer = asyncio.create_task(reader.read())
    while not (await asyncio.wait([answer], timeout=0.05))[0]:
        writer.write(b"x")
    assert answer.result().startswith(b"HTTP/1.1 408")
    assert (await idle.read()).endswith(b"fine")


async def test_the_longest_idle_makes_way_and_a_busy_one_does_not(connect, monkeypatch):
    monkeypatch.setattr(connection_limits, "MAX_CONNECTIONS", 2)
    stranger, _ = await connect(b"GET / HT")
    for _ in range(2):
        reader, _ = await connect(REQUEST.replace(b"/", b"/busy", 1))
        assert b"200" in await reader.readline()
    assert b"over 2 connections" in await stranger.read()
    late, _ = await connect(REQUEST)
    assert (await late.read()).startswith(b"HTTP/1.1 503")

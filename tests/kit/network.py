"""A forward proxy and a TLS server on loopback."""

import asyncio
import os
import ssl
import subprocess
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from mxfleet import net
from mxfleet.core.values.network import Network

for name in list(os.environ):
    if name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"):
        del os.environ[name]


@pytest.fixture(autouse=True)
def own_network():
    """A command that runs in this process configures the network, which must not outlast it."""
    yield
    net.configure(Network())


@pytest.fixture(scope="session")
def own_ca(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1 and far.test, and a server's context with it."""
    folder = tmp_path_factory.mktemp("ca")
    key, file = folder / "key", folder / "ca.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=own"
    names = "-addext", "subjectAltName=IP:127.0.0.1,DNS:far.test"
    for command in (
        [*make.split(), *names, "-keyout", key, "-out", file],
        ["openssl", "rehash", folder],
    ):
        subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file, key)
    return SimpleNamespace(file=file, context=context)


@pytest.fixture
async def origin(own_ca):
    """A server that keeps each request's headers, on a `plain` and a `secure` port."""
    seen = []

    async def answer(request):
        seen.append(request.headers)
        return web.Response(text="hello")

    runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)
    await runner.setup()
    for context in (None, own_ca.context):
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    (_, plain), (_, secure) = runner.addresses
    yield SimpleNamespace(plain=plain, secure=secure, seen=seen)
    await runner.cleanup()


@pytest.fixture
async def forward_proxy():
    """A proxy that sends everything to 127.0.0.1, records request heads, and can `refuse`."""
    proxy = SimpleNamespace(seen=[], refuse=0)

    async def copy(source, sink):
        with suppress(OSError):
            while data := await source.read(65536):
                sink.write(data)
        sink.close()

    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        proxy.seen.append(head.decode())
        if proxy.refuse:
            writer.write(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % proxy.refuse)
            return writer.close()
        method, target, _ = head.decode().split(" ", 2)
        port = urlsplit(f"//{target}" if method == "CONNECT" else target).port
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            far_writer.write(head)
        return await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    proxy.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    yield proxy
    server.close()

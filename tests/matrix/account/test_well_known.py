"""test.local is a TLS server of the test's own, on loopback."""

import socket
import ssl
import subprocess
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kit.homeserver import unique
from kit.programs import need

from mxfleet.core.values.settings import MatrixAccount
from mxfleet.matrix.account.session import Session
from mxfleet.matrix.account.well_known import DOCUMENT, find_homeserver
from mxfleet.matrix.api import Unavailable
from mxfleet.store.database import open_database
from mxfleet.store.kv import KVStore


def announcing(url):
    return web.json_response({"m.homeserver": {"base_url": url}})


@pytest.fixture
async def domain(tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    making = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=DNS:test.local"
    command = [need("openssl"), *making.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    serving.load_cert_chain(certificate, key)
    domain = SimpleNamespace(answer=None)

    async def answer(request):
        if request.path == DOCUMENT:
            return domain.answer
        return web.json_response({"versions": ["v1.1"]} if "shop" not in request.path else {})

    class Resolver(aiohttp.ThreadedResolver):
        async def resolve(self, host, port=0, family=socket.AF_INET):
            return await super().resolve("127.0.0.1", server.port, socket.AF_INET)

    app = web.Application()
    app.router.add_get("/{rest:.*}", answer)
    server = TestServer(app)
    await server.start_server(ssl=serving)
    trust = ssl.create_default_context(cafile=certificate)
    connector = aiohttp.TCPConnector(ssl=trust, resolver=Resolver())
    async with aiohttp.ClientSession(connector=connector) as domain.http:
        yield domain
    await server.close()


async def test_an_agent_finds_its_homeserver_and_remembers_it(domain, homeserver, tmp_path):
    made = await homeserver.register(unique("finder"))
    account = MatrixAccount("", made.user_id, made.access_token)
    async with open_database(tmp_path, None) as database:
        for domain.answer in (announcing(f"{homeserver.url}/"), web.Response(status=503)):
            session = Session(account, domain.http, KVStore(database, "ops"))
            await session.start()
            assert (session.api.homeserver, session.device) == (homeserver.url, made.device_id)


async def test_a_domain_with_no_document_may_be_the_homeserver(domain):
    domain.answer = web.Response(status=404)
    assert await find_homeserver(domain.http, "@ops:test.local") == "https://test.local"


async def test_a_document_that_cannot_be_followed_is_named(domain):
    for domain.answer, why in [
        (web.Response(status=500), "HTTP 500"),
        (web.Response(text="<html>"), "no https address"),
        (web.json_response([]), "no https address"),
        (announcing(7), "no https address"),
        (announcing("https://"), "no https address"),
        (announcing("http://test.local"), "no https address"),
        (announcing("https://test.local/shop"), "not a Matrix server"),
    ]:
        with pytest.raises(Unavailable, match=f"{why}.*Set matrix.homeserver"):
            await find_homeserver(domain.http, "@ops:test.local")


def test_a_config_may_leave_it_out(configs):
    for homeserver in ("", 'homeserver: "${URL:-}", '):
        matrix = f'matrix: {{{homeserver}user_id: "@ops:test.local", password: x}}'
        assert configs.agent(f'{matrix}\naccess: {{users: "@a:b"}}').matrix.homeserver == ""

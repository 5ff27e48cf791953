import asyncio
import gzip
import socket
import ssl
import subprocess
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer, TestServer
from kit.programs import free_port, need
from kit.toolbox import SECRET, context, eventually, toolbox

from mxfleet.core.values.settings import ToolSettings
from mxfleet.core.values.tool_calls import Status
from mxfleet.tools.builtin.domains import Reach, is_public, reach
from mxfleet.tools.text import MAX_RESULT


@pytest.fixture(autouse=True)
def every_name_is_loopback(monkeypatch):
    def resolve(host, port, *_, **__):
        if host.startswith("mapped."):
            return [(socket.AF_INET6, socket.SOCK_STREAM, 6, "", ("::ffff:127.0.0.1", port, 0, 0))]
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)


@pytest.fixture
async def site():
    seen = []

    async def answer(request):
        path, query = request.path, request.query
        seen.append(SimpleNamespace(path=path, body=await request.text(), headers=request.headers))
        match path:
            case "/go":
                headers = {"Location": query.get("to", "/go"), "Set-Cookie": "a=b"}
                return web.Response(status=int(query.get("code", 302)), headers=headers)
            case "/status":
                return web.Response(status=int(query["code"]), text="the reason")
            case "/packed":
                body = gzip.compress(b"a" * 20_000_000, 1)
                return web.Response(body=body, headers={"Content-Encoding": "gzip"})
            case "/latin":
                return web.Response(text="año", charset="latin-1")
            case "/binary":
                return web.Response(body=bytes(range(256)))
            case "/hang":
                await asyncio.Event().wait()
            case "/drop":
                request.transport.abort()
        return web.Response(text=f"hello \x1b[1m{SECRET}")

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with TestServer(app, host="127.0.0.1") as server:
        yield SimpleNamespace(
            seen=seen, url=lambda path, host="site.test": f"http://{host}:{server.port}{path}"
        )


@pytest.fixture
async def tools():
    domains = ("site.test", "*.wild.test")
    settings = [ToolSettings(name, domains=domains) for name in ("http_get", "http_post")]
    async with toolbox(*settings) as box:
        yield box


@pytest.mark.parametrize(
    ("host", "domain", "expected"),
    [
        ("EXAMPLE.org.", "example.org", Reach.ANY),
        ("xn--strae-oqa.de", "straße.de", Reach.ANY),
        ("strasse.de", "straße.de", Reach.NONE),
        ("0:0::1", "[::1]", Reach.ANY),
        ("a.b.example.org", "*.example.org", Reach.PUBLIC),
        ("example.org", "*.example.org", Reach.NONE),
        ("badexample.org", "*.example.org", Reach.NONE),
        ("*.example.org", "*.example.org", Reach.NONE),
        ("a.example.org", "example.org", Reach.NONE),
        ("example.org.evil.test", "example.org", Reach.NONE),
    ],
)
def test_domains(host, domain, expected):
    assert reach(host, [domain]) is expected


def test_which_addresses_are_public():
    private = "127.0.0.1 0.0.0.0 10.1.2.3 169.254.1.1 100.64.0.1 224.0.0.1 :: ::1 fd00::1 fe80::1%1"
    wrapped = "::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::1 ff0e::1 2001::1"
    assert not [each for each in f"{private} {wrapped}".split() if is_public(each)]
    assert all(map(is_public, ["8.8.8.8", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8", "2600::1"]))


async def test_a_page_comes_clean_and_masked(tools, site):
    outcome = await tools.call("http_get", url=site.url("/"))
    assert (outcome.status, outcome.text) == (Status.OK, "HTTP 200 text/plain\n\nhello •••")


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/latin", Status.OK, "año"),
        ("/binary", Status.OK, "not text"),
        ("/packed", Status.OK, "the rest is left out"),
        ("/status?code=404", Status.FAILED, "the reason"),
        ("/drop", Status.FAILED, ""),
        ("/go", Status.FAILED, ""),
    ],
)
async def test_other_answers(tools, site, path, status, text):
    outcome = await tools.call("http_get", url=site.url(path))
    assert outcome.status is status
    assert text in outcome.text and len(outcome.text) < MAX_RESULT + 200


@pytest.mark.parametrize(
    "host", ["other.test", "127.0.0.1", "a.wild.test", "mapped.wild.test", "me:pw@site.test"]
)
@pytest.mark.parametrize("tool", ["http_get", "http_post"])
async def test_a_forbidden_host_is_reached_neither_directly_nor_by_redirect(
    tools, site, host, tool
):
    forbidden = site.url("/forbidden", host)
    for url in (forbidden, site.url(f"/go?code=307&to={forbidden}")):
        assert (await tools.call(tool, url=url, body="x")).status is Status.REFUSED
    assert [each.path for each in site.seen] == ["/go"]


@pytest.mark.parametrize("host", ["127.0.0.1", "[::ffff:127.0.0.1]", "localhost", "2130706433"])
async def test_a_lone_star_reaches_no_private_address(site, host):
    async with toolbox(ToolSettings("http_get", domains=("*",))) as tools:
        assert (await tools.call("http_get", url=site.url("/", host))).status is not Status.OK
    assert not site.seen


@pytest.mark.parametrize("url", ["", "site.test", "ftp://site.test/", "http://[", "http://a:b/"])
async def test_what_is_no_web_address_is_refused(tools, url):
    assert (await tools.call("http_get", url=url)).status is Status.REFUSED


async def test_no_proxy_credential_or_cookie_is_used(tools, site, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password pw\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    assert (await tools.call("http_get", url=site.url("/go?to=/end"))).status is Status.OK
    assert not {"Authorization", "Cookie"} & set(site.seen[1].headers)


@pytest.mark.parametrize(
    ("body", "sent", "kind"),
    [({"a": 1}, '{"a": 1}', "application/json"), ("[1]", "[1]", "json"), ("hi", "hi", "text/")],
)
async def test_a_post_is_sent_once(tools, site, body, sent, kind):
    outcome = await tools.call("http_post", url=site.url("/go?code=303&to=/end"), body=body)
    assert outcome.status is Status.OK
    assert [each.body for each in site.seen] == [sent, ""]
    assert kind in site.seen[0].headers["Content-Type"]


@pytest.mark.parametrize("path", ["/drop", "/status?code=504"])
async def test_a_post_whose_answer_is_lost_is_unknown(tools, site, path):
    assert (await tools.call("http_post", url=site.url(path), body="x")).status is Status.UNKNOWN
    assert len(site.seen) == 1


async def test_a_post_that_was_taken_is_not_called_failed_for_a_page_that_follows(tools, site):
    outcome = await tools.call("http_post", url=site.url("/go?code=303&to=/drop"), body="x")
    assert outcome.status is Status.UNKNOWN
    assert "received the POST" in outcome.why


async def test_a_post_that_never_left_has_failed(tools):
    outcome = await tools.call("http_post", url=f"http://site.test:{free_port()}/", body="x")
    assert outcome.status is Status.FAILED


async def test_https_is_verified_and_never_left_for_http(tools, site, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=x -addext subjectAltName=DNS:site.test"
    command = [need("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    async def downgrade(request):
        raise web.HTTPFound(site.url("/"))

    server = RawTestServer(downgrade, host="127.0.0.1")
    await server.start_server(ssl=tls)
    async with server:
        url = f"https://site.test:{server.port}/"
        untrusted = await tools.call("http_post", url=url, body="x")
        trust = ssl.create_default_context(cafile=certificate)
        monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", trust)
        trusted = await tools.call("http_get", url=url)
    assert untrusted.status is Status.FAILED and "certificate" in untrusted.why
    assert trusted.status is Status.REFUSED and "unencrypted" in trusted.why
    assert not site.seen


async def test_a_server_that_hangs(tools, site, monkeypatch):
    call = context()
    waiting = asyncio.create_task(tools.call("http_get", call, url=site.url("/hang")))
    await eventually(lambda: site.seen)
    call.cancelled.set()
    assert (await waiting).status is Status.CANCELLED
    monkeypatch.setattr("mxfleet.tools.builtin.http.TIMEOUT", 1)
    calls = [tools.call(name, url=site.url("/hang"), body="") for name in ("http_get", "http_post")]
    get, post = await asyncio.gather(*calls)
    assert (get.status, post.status) == (Status.TIMED_OUT, Status.UNKNOWN)

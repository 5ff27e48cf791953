"""Makes every HTTP client, so that all use the same proxies and certificate authorities.

The settings hold for the whole process, like the variables that they come from. No client reads
the environment or `~/.netrc` by itself. A failure at a proxy or a certificate is raised as the
library's usual connection error, with the cause and the fix as its text.

The libraries are imported on first use, because every command calls `configure`.
"""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from mxfleet.core.values.network import Network, Proxy

if TYPE_CHECKING:
    import ssl

    import aiohttp
    import httpx2

_network = Network()


def configure(network: Network) -> None:
    """Use these settings for every client that is made from now on."""
    global _network
    _network = network


def session(
    *, direct: "aiohttp.SocketFactoryType | None" = None, **options: Any
) -> "aiohttp.ClientSession":
    """An aiohttp session without cookies. `options` go to `ClientSession`.

    With `direct`, that function makes each socket and no proxy is used, so that it sees the
    address which is really reached.
    """
    import aiohttp

    network = _network

    class Request(aiohttp.ClientRequest):
        @property
        def ssl(self) -> Any:
            """Loaded when a connection first needs it, which plain HTTP never does."""
            return _tls(network) or True

    async def route(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        url = request.url
        proxy = None if direct else network.proxy_for(url.scheme, url.raw_host or "", url.port)
        if proxy:
            request.update_proxy(type(url)(proxy.url), None, proxy.headers)
            if not request.is_ssl():  # Inside a tunnel, the server would get the password.
                request.headers.update(proxy.headers)
        try:
            response = await send(request)
        except aiohttp.ClientHttpProxyError as error:  # Its repr holds the password's header.
            why = _refusal(proxy, str(error.status))
        except aiohttp.ClientConnectorError as error:
            if not (why := _diagnosis(error, proxy)):
                raise
        else:
            if not (proxy and response.status == 407):
                return response
            response.close()
            why = _refusal(proxy, "407")
        raise aiohttp.ClientConnectorError(request.connection_key, OSError(None, why))

    # Every agent holds a long poll open, so a limit on connections would make requests queue.
    connector = aiohttp.TCPConnector(limit=0, socket_factory=direct)
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=[route],
        request_class=Request,
        **options,
    )


def httpx_client(**options: Any) -> "httpx2.AsyncClient":
    """An httpx2 client, for an SDK's `http_client`. `options` go to `AsyncClient`.

    It reads the certificate store, so call it in a thread. A request that was never sent raises
    `ConnectError` or `ConnectTimeout`.
    """
    import httpx2

    network = _network
    tls = _tls(network) or httpx2.create_ssl_context(trust_env=False)

    def transport(proxy: Proxy | None) -> httpx2.AsyncHTTPTransport:
        via = None
        if proxy:
            own_tls = tls if proxy.url.startswith("https:") else None
            via = httpx2.Proxy(proxy.url, headers=proxy.headers, ssl_context=own_tls)
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
        return httpx2.AsyncHTTPTransport(verify=tls, proxy=via, limits=limits)

    routes = {each: transport(each) for each in {None, network.http_proxy, network.https_proxy}}

    class Router(httpx2.AsyncBaseTransport):
        async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
            url = request.url
            proxy = network.proxy_for(url.scheme, url.raw_host.decode(), url.port)
            try:
                response = await routes[proxy].handle_async_request(request)
            except httpx2.ProxyError as error:
                raise httpx2.ConnectError(_refusal(proxy, str(error)[:3])) from None
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                raise type(error)(_diagnosis(error, proxy) or _reason(error)) from error
            if proxy and response.status_code == 407:
                await response.aclose()
                raise httpx2.ConnectError(_refusal(proxy, "407"))
            return response

        async def aclose(self) -> None:
            for each in routes.values():
                await each.aclose()

    return httpx2.AsyncClient(transport=Router(), trust_env=False, **options)


@cache
def _tls(network: Network) -> "ssl.SSLContext | None":
    """The system's authorities and the fleet's own, or None if the fleet has none."""
    if not (network.ca_file or network.ca_folders):
        return None
    import httpx2

    context = httpx2.create_ssl_context(trust_env=False)
    if network.ca_file:
        try:
            context.load_verify_locations(cafile=network.ca_file)
        except OSError as error:
            why = f"SSL_CERT_FILE cannot be loaded ({error.strerror}); check {network.ca_file}"
            raise OSError(error.errno, why) from None
    for folder in network.ca_folders:
        context.load_verify_locations(capath=folder)
    return context


def _refusal(proxy: Proxy | None, status: str) -> str:
    assert proxy
    if status == "407":
        fix = f"check the user and password in {proxy.variable}"
    else:
        fix = "check that it allows and can reach this host, or list the host in NO_PROXY"
    return f"the proxy {proxy.url} answers HTTP {status}; {fix}"


def _diagnosis(error: BaseException, proxy: Proxy | None) -> str:
    """The cause and fix of a failure to connect, if a certificate or a proxy is involved."""
    import ssl

    for each in _chain(error):
        # aiohttp's wrapper is of this class too, but lacks the details.
        if isinstance(each, ssl.SSLCertVerificationError) and hasattr(each, "verify_code"):
            # OpenSSL's codes: not valid yet or expired, and made for another name or address.
            fix = "set SSL_CERT_FILE to a PEM file with the certificate of its CA"
            if each.verify_code in (9, 10):
                fix = "renew it, or correct this machine's clock"
            elif each.verify_code in (62, 64):
                fix = "use a host name that the certificate lists"
            return f"the TLS certificate is not trusted ({each.verify_message.rstrip('.')}); {fix}"
    if proxy:
        return (
            f"no connection through the proxy {proxy.url} ({_reason(error)}); check "
            f"{proxy.variable}, or list the host in NO_PROXY"
        )
    return ""


def _reason(error: BaseException) -> str:
    """What the system said, which the libraries wrap in errors that say little or nothing."""
    chain = list(_chain(error))
    if any(isinstance(each, ConnectionRefusedError) for each in chain):
        return "nothing listens on that port"
    if any(isinstance(each, TimeoutError) for each in chain):
        return "the connection timed out"
    said = (each.strerror for each in reversed(chain) if isinstance(each, OSError))
    return next(filter(None, said), str(error) or "the connection was closed")


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those that led to it, outermost first."""
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        inner = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = inner or error.__cause__ or error.__context__

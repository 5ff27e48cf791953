"""A fleet's proxies and extra certificate authorities, and the choice of a proxy for a URL."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network


@dataclass(frozen=True)
class Proxy:
    """An HTTP proxy. The credentials are kept out of `url`, which errors quote."""

    variable: str  # The environment variable that sets it, for error messages.
    url: str
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @property
    def headers(self) -> dict[str, str]:
        """The header that signs in to the proxy, if it has credentials."""
        if not (self.user or self.password):
            return {}
        pair = f"{self.user}:{self.password}".encode(errors="surrogateescape")
        return {"Proxy-Authorization": f"Basic {b64encode(pair).decode()}"}


@dataclass(frozen=True)
class Network:
    """How HTTP clients connect. By default: directly, trusting the system's authorities."""

    http_proxy: Proxy | None = None
    https_proxy: Proxy | None = None
    no_proxy: tuple[str, ...] = ()
    ca_file: str = ""
    ca_folders: tuple[str, ...] = ()

    def proxy_for(self, scheme: str, host: str, port: int | None) -> Proxy | None:
        """The proxy for a request, or None for a direct connection.

        `localhost` and plain HTTP to a loopback address are always direct: a proxy would reach
        its own machine, and could read the tokens.
        """
        secure, host = scheme == "https", host.lower().removesuffix(".")
        proxy = self.https_proxy if secure else self.http_proxy
        if not proxy or _within(host, "localhost"):
            return None
        address = _address(host)
        if address and not secure and (address.is_loopback or address.is_unspecified):
            return None
        port = port or (443 if secure else 80)
        return None if any(_covers(each, host, port) for each in self.no_proxy) else proxy


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY matches the host. An invalid entry matches nothing."""
    entry = entry.lower().rpartition("://")[2].removesuffix("/")
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})", entry):
        if int(with_port[2]) != port:
            return False
        entry = with_port[1]
    if entry == "*":
        return True
    if not (address := _address(host)):
        return _within(host, entry.lstrip("*").strip("."))
    try:
        return address in ip_network(re.sub(r"[\[\]]", "", entry), strict=False)
    except ValueError:
        return False


def _within(host: str, domain: str) -> bool:
    return bool(domain) and f".{host}".endswith(f".{domain}")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None

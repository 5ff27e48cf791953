"""Which hosts and addresses the HTTP tools may reach."""

from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Python calls these global, in some versions or all. The second is Azure's host service.
_NOT_PUBLIC = tuple(map(ip_network, ["192.0.0.0/24", "168.63.129.16/32"]))


class Reach(Enum):
    NONE = auto()
    PUBLIC = auto()  # A wildcard covers it, so anybody may have chosen where it leads.
    ANY = auto()


def reach(host: str, domains: Iterable[str]) -> Reach:
    host, listed = _canonical(host), [_canonical(domain) for domain in domains]
    if "*" in host:
        return Reach.NONE
    if host in listed:
        return Reach.ANY
    covered = any(
        domain == "*" or (domain.startswith("*.") and host.endswith(domain[1:]))
        for domain in listed
    )
    return Reach.PUBLIC if covered else Reach.NONE


def _canonical(host: str) -> str:
    with suppress(ValueError):
        return str(ip_address(host.strip("[]")))
    # Not the `idna` codec, which would take `straße.de` for somebody else's `strasse.de`.
    return ".".join(
        label if label.isascii() else f"xn--{label.encode('punycode').decode()}"
        for label in host.lower().removesuffix(".").split(".")
    )


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        nat64 = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        if inner := ip.ipv4_mapped or ip.sixtofour or nat64:
            return is_public(str(inner))
        return ip in _GLOBAL_UNICAST and ip.is_global
    return ip.is_global and not ip.is_multicast and not any(ip in each for each in _NOT_PUBLIC)

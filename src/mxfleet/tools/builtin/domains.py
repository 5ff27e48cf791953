"""Decides which hosts and addresses the HTTP tools may reach."""

from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Some or all Python versions treat these as global. The second is Azure's host service.
_NOT_PUBLIC = tuple(map(ip_network, ["192.0.0.0/24", "168.63.129.16/32"]))


class Reach(Enum):
    """Which addresses a host name may resolve to."""

    NONE = auto()
    PUBLIC = auto()  # Only a wildcard matches the host, so anyone may control its DNS records.
    ANY = auto()


def reach(host: str, domains: Iterable[str]) -> Reach:
    """Match a host against the allowed domains. Only an exact match may have a private address."""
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
    # The `idna` codec is not used, because it maps `straße.de` to `strasse.de`, a different domain.
    return ".".join(
        label if label.isascii() else f"xn--{label.encode('punycode').decode()}"
        for label in host.lower().removesuffix(".").split(".")
    )


def is_public(address: str) -> bool:
    """Whether an IP address is on the public internet. IPv4 inside IPv6 is checked as IPv4."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        nat64 = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        if inner := ip.ipv4_mapped or ip.sixtofour or nat64:
            return is_public(str(inner))
        return ip in _GLOBAL_UNICAST and ip.is_global
    return ip.is_global and not ip.is_multicast and not any(ip in each for each in _NOT_PUBLIC)

"""Reads the proxy and certificate variables, from the environment and `.env`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from mxfleet.config.problems import ConfigError, Problem
from mxfleet.core.values.network import Network, Proxy

_BUNDLE_SIZE = 65_536  # Parsing a system's whole bundle would slow the start of every command.
_PROXY_FORM = (
    "write it like http://proxy.example.org:3128 or http://USER:PASSWORD@proxy.example.org:3128 "
    "(in a password, write / as %2F, # as %23 and ? as %3F)"
)


def read_network(folder: Path, env_file: Mapping[str, str], environ: Mapping[str, str]) -> Network:
    """Read the network settings, or raise `ConfigError`. Paths are relative to `folder`."""
    problems: list[Problem] = []

    def lookup(name: str) -> tuple[str, str]:
        """A variable's spelling and value. The environment wins, and then lower case."""
        for source in (environ, env_file):
            if found := [each for each in (name.lower(), name) if each in source]:
                spelling = next((each for each in found if source[each].strip()), found[0])
                return spelling, source[spelling].strip()
        return name, ""

    def report(name: str, why: str) -> None:
        problems.append(Problem("the environment" if name in environ else ".env", None, name, why))

    def proxy(name: str) -> Proxy | None:
        name, value = lookup(name)
        if not value:
            name, value = lookup("ALL_PROXY")
            if value.lower().startswith("socks"):  # Desktops set this for other programs.
                return None
        try:
            return _proxy(name, value) if value else None
        except ValueError:  # Its text may quote the password.
            report(name, f"is not the URL of an HTTP proxy (SOCKS is not supported); {_PROXY_FORM}")
            return None

    def path(text: str) -> str:
        return str(folder / os.path.expanduser(text))  # noqa: PTH111 (never raises)

    name, value = lookup("SSL_CERT_FILE")
    ca_file = value and path(value)
    if ca_file and (why := _ca_file_error(ca_file)):
        report(name, f"{ca_file} {why}; name a PEM file of CA certificates, or unset it")
    name, value = lookup("SSL_CERT_DIR")
    folders = tuple(filter(os.path.isdir, map(path, filter(None, value.split(os.pathsep)))))
    if value and not folders:
        report(name, f"{value} is not a folder; name one prepared by `openssl rehash`, or unset it")
    no_proxy = tuple(lookup("NO_PROXY")[1].replace(",", " ").split())
    network = Network(proxy("HTTP_PROXY"), proxy("HTTPS_PROXY"), no_proxy, ca_file, folders)
    if problems:
        raise ConfigError(*dict.fromkeys(problems))
    return network


def proxy_secrets(network: Network) -> set[str]:
    """Each proxy's password in three forms: plain, URL-encoded, and as in its header."""
    found = set()
    for proxy in filter(None, (network.http_proxy, network.https_proxy)):
        found |= {proxy.password, quote(proxy.password, safe="", errors="replace")}
        found |= {header.removeprefix("Basic ") for header in proxy.headers.values()}
    return found - {""}


def _proxy(variable: str, value: str) -> Proxy:
    url = urlsplit(value if "://" in value else f"http://{value}")
    address = url.netloc.rpartition("@")[2]
    # With an unescaped / ? or #, the start of a password would be read as the host and port.
    if (
        url.scheme not in ("http", "https")
        or not re.fullmatch(r"(?:[\w-]+(?:\.[\w-]+)*\.?|\[.+\])(?::[0-9]+)?", address, re.ASCII)
        or url.port == 0
        or "@" in url.path + url.query + url.fragment
    ):
        raise ValueError(variable)
    user, password = unquote(url.username or ""), unquote(url.password or "")
    return Proxy(variable, f"{url.scheme}://{address}", user, password)


def _ca_file_error(ca_file: str) -> str:
    """Why the file cannot be used as a CA bundle, or "" if it can."""
    if not os.path.isfile(ca_file):  # noqa: PTH113 (never raises)
        return "is not a file"
    try:
        with Path(ca_file).open("rb") as file:
            start = file.read(_BUNDLE_SIZE)
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    if len(start) == _BUNDLE_SIZE and b"CERTIFICATE-----" in start:
        return ""
    import ssl

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(ca_file)
    except OSError:
        return "holds no valid PEM certificate"
    return ""

"""Finds the SSH target that an alert's label names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from ipaddress import ip_address

from mxfleet.core.values.settings import Target

_WITH_PORT = re.compile(r"\[(.+)\](?::(\d{1,5}))?|([^:]+):(\d{1,5})")


class HostIndex:
    """Targets by name and by address. Tags, lists and globs find nothing: a payload chose them."""

    def __init__(self, targets: Iterable[Target]) -> None:
        self._names: dict[str, str] = {}
        self._addresses = defaultdict[str, list[Target]](list)
        for target in targets:
            self._names[target.name.lower()] = target.name
            if not target.local:
                self._addresses[_canonical(target.host)].append(target)

    def find(self, value: str) -> str:
        """The name of the one target that the value names, with or without a port, or ""."""
        parts = _WITH_PORT.fullmatch(value)
        host, port = (parts[1] or parts[3], parts[2] or parts[4]) if parts else (value, "")
        if name := self._names.get(value.lower()) or self._names.get(host.lower()):
            return name
        found = self._addresses.get(_canonical(host), [])
        if len(found) > 1:
            found = [each for each in found if str(each.port) == port]
        return found[0].name if len(found) == 1 else ""


def _canonical(host: str) -> str:
    try:
        return str(ip_address(host))
    except ValueError:
        return host.lower().removesuffix(".")

"""Turns the hosts of `ssh.inventory` and `ssh.config_file` into the settings of targets.

A host that cannot be reached the way that its source means is left out, with a warning.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from mxfleet.config.inventories.ansible import read_inventory
from mxfleet.config.inventories.openssh import SshConfig
from mxfleet.config.inventories.source import ADDRESS, USER, Host, Unsupported
from mxfleet.config.keys import formats
from mxfleet.config.parsing.document import Node
from mxfleet.config.parsing.fields import Field
from mxfleet.config.problems import ConfigError, Problem
from mxfleet.core.text.host_summary import summarize

Settings = dict[str, Any]  # Some of the fields of a `Target`.

MAX_JUMPS = 16
MAX_CAUSES = 20  # One mistake in a template for hosts must not fill the screen.

_CIRCLE = "the jump hosts lead in a circle; give the first of them `ProxyJump none`"
_HOP = re.compile(
    r"(?:ssh://)?(?:(?P<user>.+)@)?(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:/@]+))(?::(?P<port>\d+))?/?"
)


@dataclass
class Findings:
    """Causes, each with the hosts that it applies to, so that it is reported once."""

    hosts: dict[str, list[Host]] = field(default_factory=dict)

    def add(self, host: Host, why: str) -> None:
        """Record a cause for a host."""
        self.hosts.setdefault(why, []).append(host)

    def problems(self, prefix: str = "") -> list[Problem]:
        """One problem for each of the first causes, at its first host."""
        groups = list(self.hosts.items())
        if rest := [host for _, hosts in groups[MAX_CAUSES:] for host in hosts]:
            groups[MAX_CAUSES:] = [("more of the same; fix the others to see them", rest)]
        return [
            Problem(hosts[0].file, hosts[0].line, _names(hosts), prefix + why)
            for why, hosts in groups
        ]


def _names(hosts: Iterable[Host]) -> str:
    return summarize(list(dict.fromkeys(host.name[:100] for host in hosts)))


class Importer:
    """Reads both sources of an `ssh` section. `written` has the settings of `ssh.targets`."""

    def __init__(self, ssh: Field, written: Mapping[str, Settings], defaults: Settings) -> None:
        self.settings: dict[str, Settings] = {}  # Of the imported targets, then of `jump_only`.
        self.jump_only: set[str] = set()  # Named by a ProxyJump alone, so no command runs there.
        self.sources: dict[str, Host] = {}  # Where each of `settings` comes from.
        self.errors, self._left_out = Findings(), Findings()
        self.complete = True  # Both files could be read.
        self._context, self._written, self._defaults = ssh.context, written, defaults
        self._config: SshConfig | None = None
        self._hosts: dict[str, Host] = {}
        self._resolved: dict[str, Settings | Unsupported] = {}
        self._key_file = cache(self._find_key)
        self._by_address = {
            (own["host"].lower(), own.get("port", defaults.get("port", 22))): name
            for name, own in written.items()
            if "host" in own
        }
        self._declare(self._read(ssh), ssh["targets"].entries())
        for name, host in self._hosts.items():
            try:
                self.settings[name] = self._resolve(host, 0)
            except Unsupported as error:
                self._left_out.add(host, str(error))
        self.settings |= {
            name: own
            for name, own in self._resolved.items()
            if name in self.jump_only and isinstance(own, dict)
        }
        self._context.warnings.extend(self._left_out.problems("left out: "))

    def field(self, name: str) -> Field:
        """A field for errors about one of `settings`."""
        host = self.sources[name]
        return Field(self._context, Node(host.file, host.line, None), name, present=False)

    def _read(self, ssh: Field) -> list[Host]:
        hosts: list[Host] = []
        for key in ("inventory", "config_file"):
            try:
                if not ssh[key].text():
                    continue
                path = formats.existing_file(ssh[key])
                if not ssh[key].valid:
                    self.complete = False
                elif key == "inventory":
                    hosts += read_inventory(self._context, path)
                else:
                    port, user = self._defaults.get("port", 22), self._defaults.get("user", "")
                    self._config = SshConfig(self._context, path, {"port": str(port), "user": user})
                    hosts += self._config.hosts()
            except ConfigError as error:
                self._context.problems.extend(error.problems)
                self.complete = False
        return hosts

    def _declare(self, hosts: list[Host], written: Mapping[str, Field]) -> None:
        """Keep the hosts whose names are new, and check that no group has another source's name."""
        files = {name.lower(): entry.node.file for name, entry in written.items()}
        for host in hosts:
            if other := files.get(host.name.lower()):
                why = f"is declared twice, here and in {other} (letter case is ignored); keep one"
                self.errors.add(host, why)
            else:
                files[host.name.lower()], self._hosts[host.name] = host.file, host
        for tag, host in {tag: each for each in hosts for tag in each.tags}.items():
            if other := files.get(tag.lower()):
                why = f"this group has the name of a target in {other}; rename one"
                self.errors.add(replace(host, name=tag), why)

    def _resolve(self, host: Host, depth: int) -> Settings:
        """Return a host's settings, and work out its jump hosts. Raises `Unsupported`."""
        if host.name not in self._resolved:
            # Only a circle of jump hosts comes back to this host before the value is replaced.
            self._resolved[host.name] = Unsupported(_CIRCLE)
            self.sources[host.name] = host
            try:
                own = self._login(host)
                if host.proxy_jump:
                    own["jump"] = self._jump(host, depth)
                self._resolved[host.name] = own
            except Unsupported as error:
                self._resolved[host.name] = error
        if isinstance(found := self._resolved[host.name], Unsupported):
            raise Unsupported(str(found))
        return found

    def _login(self, host: Host) -> Settings:
        if host.left_out:
            raise Unsupported(host.left_out)
        if host.name in self._hosts and not _is_address(host.name):
            raise Unsupported("its name cannot be a target's; use letters, digits, _, . and -")
        own: Settings = {"host": host.address or host.name, "tags": host.tags}
        if not _is_address(own["host"]):
            self.errors.add(host, "its address must be a host's name or an IP address, and no more")
        if host.keys and (key := self._key_file(host.file, host.keys)):
            own["key_file"] = key
        elif host.keys and not self._defaults.get("agent"):
            why = f"the private key {host.keys[0][:200]} is missing or unreadable; correct its path"
            self.errors.add(host, "its key must be a path" if "PRIVATE KEY" in why else why)
        return own | self._port_and_user(host, host.port, host.user)

    def _port_and_user(self, host: Host, port: str, user: str) -> Settings:
        own: Settings = {"user": user} if user else {}
        if user and not (re.fullmatch(USER, user) and user.isprintable()):
            self.errors.add(host, "its user must be an account's name, with no space or colon")
        if re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) <= 65535:
            own["port"] = int(port)
        elif port:
            self.errors.add(host, "its port must be a whole number from 1 to 65535")
        return own

    def _find_key(self, file: str, paths: tuple[str, ...]) -> Path | None:
        """Return the first of the private keys that can be read. No tool may read any of them."""
        beside = (self._context.folder / file).parent
        written = (os.path.expanduser(each) for each in paths if each.isprintable())  # noqa: PTH111
        keys = [Path(os.path.realpath(beside / each)) for each in written]
        keys = [key for key in keys if os.access(key, os.R_OK) and key.is_file()]
        self._context.host_files.extend(keys)
        return next((key for key in keys if key.suffix != ".pub"), None)

    def _jump(self, host: Host, depth: int) -> str:
        """Return the name of the last jump host in a ProxyJump."""
        if host.proxy_jump.lower() == "none":
            return ""
        hops, before = host.proxy_jump.split(","), ""
        if depth + len(hops) > MAX_JUMPS:
            raise Unsupported(f"it has more than {MAX_JUMPS} jump hosts; see whether they loop")
        for hop in hops:
            if not (parts := _HOP.fullmatch(hop) if len(hop) < 400 else None):
                raise Unsupported("its ProxyJump cannot be read; write [user@]host[:port]")
            before = self._hop(host, parts, before, depth + 1)
        return before

    def _hop(self, host: Host, parts: re.Match[str], before: str, depth: int) -> str:
        """Return the name for one hop. It is a target's, unless the ProxyJump changes something."""
        name = parts["ipv6"] or parts["name"]
        changes = self._port_and_user(host, parts["port"] or "", parts["user"] or "")
        if name not in self._written and name not in self._hosts:
            name = self._by_address.get((name.lower(), changes.get("port", 22)), name)
        is_target = name in self._written or name in self._hosts
        label = f"{before},{parts[0]}" if before else parts[0] if changes else name
        if name in self._written:
            own = self._written[name]
            if own.get("local"):
                raise Unsupported(f"its jump host {name} is a local target; name an SSH host")
        else:
            found = self._hosts.get(name) or (self._config.look_up(name) if self._config else None)
            found = found or Host(name, host.file, host.line)
            if before or not is_target:  # In a chain, the hop before replaces its own jump host.
                jump = "none" if before else found.proxy_jump or "none"
                port = found.port or ("" if is_target else "22")
                address = found.address or name
                found = replace(found, name=label, address=address, port=port, proxy_jump=jump)
                self.jump_only.add(label)
            try:
                own = self._resolve(found, depth)
            except Unsupported as error:
                cause = str(error).split(" is left out: ")[-1]
                raise Unsupported(f"its jump host {name[:100]} is left out: {cause}") from None
        if label != name or not is_target:
            self.jump_only.add(label)
            self.sources.setdefault(label, replace(host, name=label))
            self._resolved[label] = own | changes | ({"jump": before} if before else {})
        return label


def _is_address(text: str) -> bool:
    return len(text) <= 253 and bool(re.fullmatch(ADDRESS, text))

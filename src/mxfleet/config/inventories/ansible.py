"""Reads the JSON that `ansible-inventory --list` prints, with or without `--export`."""

import getopt
import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from mxfleet.config.inventories.openssh_syntax import split_line
from mxfleet.config.inventories.source import Host, Unsupported, check_count, read_source
from mxfleet.config.keys.types import NAME
from mxfleet.config.parsing.fields import LoadContext
from mxfleet.config.problems import ConfigError, Problem

MAX_SIZE = 32 * 1024 * 1024
MAX_GROUPS = 200  # For one host, with the groups' parents.

_IMPLICIT_GROUPS = ("all", "ungrouped")
_SSH_CONNECTION = re.compile(r"(?:ansible\.(?:builtin|legacy)\.)?(?:ssh|smart|paramiko(?:_ssh)?)")
_SSH_ARGUMENTS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")
_SSH_FLAGS = "46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
_FLAG_KEYWORDS = {"-J": "proxyjump", "-p": "port", "-l": "user", "-i": "identityfile"}
_LOGIN_VARIABLE = re.compile(
    r"ansible_(?:(?:ssh_|paramiko_)?(?:host|port|user|private_key_file)|connection|group_priority"
    r"|ssh_(?:(?:common_|extra_)?args|executable)|paramiko_proxy_command)"
)

Variables = Mapping[str, Any]


@dataclass
class _Group:
    hosts: list[str] = field(default_factory=list)
    variables: Variables = field(default_factory=dict)
    parents: set[str] = field(default_factory=set)
    lineage: frozenset[str] = frozenset()  # This group and all that are above it.
    depth: int = 0


class _Malformed(Exception):
    """The JSON is not an inventory. The arguments are the key, and what is wrong with it."""


def read_inventory(context: LoadContext, path: Path) -> list[Host]:
    """Read an inventory's hosts, with their groups as tags. Raises `ConfigError`."""
    file, text = read_source(context, path, MAX_SIZE)
    try:
        document = _expect(json.loads(text, object_pairs_hook=_object), dict, "")
        meta = _expect(document.pop("_meta", None), dict, "_meta")
        hostvars = _expect(meta.get("hostvars"), dict, "_meta.hostvars")
        groups = _groups(document)
        member_of: dict[str, set[str]] = {}
        for group in groups.values():
            for host in group.hosts:
                _add_groups(host, member_of.setdefault(host, {"all"}), group.lineage)
        member_of |= {name: {"all"} for name in hostvars if name not in member_of}
        check_count(file, len(member_of))
        order = {name: _precedence(name, group) for name, group in groups.items()}
        tags = _tags(context, file, member_of)
        hosts = []
        for name, above in member_of.items():
            variables: dict[str, Any] = {}
            for each in sorted(above, key=order.__getitem__):
                variables |= groups[each].variables
            variables |= _variables(hostvars.get(name), f"_meta.hostvars.{name}")
            hosts.append(_host(Host(name, file, tags=tuple(sorted(above & tags))), variables))
        return hosts
    except _Malformed as error:
        key, why = error.args
        raise ConfigError(Problem(file, None, key[:100], f"{why}; {_convert()}")) from None
    except (ValueError, RecursionError) as error:
        if re.match(r'\s*\{\s*"', text):
            line, why = getattr(error, "lineno", None), f"is not valid JSON; {_convert()}"
        else:
            line, why = None, f"is not the JSON that Ansible prints; {_convert(path.name)}"
        raise ConfigError(Problem(file, line, "", why)) from None


def _convert(source: str = "") -> str:
    """The command that makes the JSON. It never overwrites its own input."""
    source = "INVENTORY" if not source or source.endswith(".json") else shlex.quote(source)
    return f"run `ansible-inventory -i {source} --list > hosts.json`, and name that file"


def _object(pairs: list[tuple[str, Any]]) -> Any:
    """Make a JSON object's value. Ansible wraps text that it must not read as a template."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise _Malformed(key, "is repeated")
        found[key] = value
    return found.get("__ansible_unsafe", found)


def _expect(value: Any, kind: type, key: str) -> Any:
    if not isinstance(value, kind | None):
        raise _Malformed(key, f"must be {'a list' if kind is list else 'a JSON object'}")
    return value or kind()


def _names(value: Any, key: str) -> list[str]:
    names: list[str] = _expect(value, list, key)
    if not all(isinstance(name, str) for name in names):
        raise _Malformed(key, "must be a list of names")
    return names


def _variables(value: Any, key: str) -> Variables:
    """Keep only the variables that decide how a host is reached."""
    found = _expect(value, dict, key).items()
    return {name: each for name, each in found if _LOGIN_VARIABLE.fullmatch(name)}


def _groups(document: Mapping[str, Any]) -> dict[str, _Group]:
    groups = {name: _Group() for name in (*document, "all")}
    for name, value in document.items():
        # An inventory script may give a group as a list of hosts.
        body = {"hosts": value} if isinstance(value, list) else _expect(value, dict, name)
        if not body.keys() <= {"hosts", "children", "vars"}:
            raise _Malformed(name, "is not a group, which has only hosts, children and vars")
        groups[name].hosts = _names(body.get("hosts"), f"{name}.hosts")
        groups[name].variables = _variables(body.get("vars"), f"{name}.vars")
        for child in _names(body.get("children"), f"{name}.children"):
            groups.setdefault(child, _Group()).parents.add(name)
    parents = {name: group.parents | ({"all"} - {name}) for name, group in groups.items()}
    try:
        for name in TopologicalSorter(parents).static_order():
            lineage = {name}
            for parent in parents[name]:
                _add_groups(name, lineage, groups[parent].lineage)
            groups[name].lineage = frozenset(lineage)
            groups[name].depth = max((groups[each].depth + 1 for each in parents[name]), default=0)
    except CycleError as error:
        raise _Malformed(error.args[1][0], "is among its own children") from None
    return groups


def _add_groups(name: str, groups: set[str], more: frozenset[str]) -> None:
    """Add to the groups that a host or a group is in, up to the limit."""
    groups |= more
    if len(groups) > MAX_GROUPS:
        raise _Malformed(name, f"is in more than {MAX_GROUPS} groups; remove some")


def _precedence(name: str, group: _Group) -> tuple[int, int, str]:
    """Ansible's order for merging the variables of groups. The last one wins."""
    priority = str(group.variables.get("ansible_group_priority"))
    return group.depth, int(priority) if re.fullmatch(r"-?[0-9]{1,9}", priority) else 1, name


def _tags(context: LoadContext, file: str, member_of: Mapping[str, set[str]]) -> set[str]:
    """Choose the groups that become tags, and warn about those that cannot."""
    hosts = {name.lower() for name in member_of}
    tags: dict[str, str] = {}
    for name in sorted(set().union(*member_of.values()).difference(_IMPLICIT_GROUPS)):
        if name.lower() in hosts:
            why = "is also a host's name, so it means only that host; rename the group"
            context.warnings.append(Problem(file, None, name, why))
        elif not NAME.fullmatch(name):
            why = "cannot be a tag; name the group with up to 64 letters, digits, _ and -"
            context.warnings.append(Problem(file, None, name[:100], why))
        elif tags.setdefault(name.lower(), name) != name:
            raise _Malformed(name, "differs from another group only in letter case; rename one")
    return set(tags.values())


def _host(host: Host, variables: Variables) -> Host:
    def setting(name: str) -> str:
        # Where both are set, Ansible prefers the older name.
        return _text(variables, f"ansible_ssh_{name}") or _text(variables, f"ansible_{name}")

    try:
        _check_connection(variables)
        options = _ssh_options(variables)
        login = {name: setting(name) or options.get(name, "") for name in ("port", "user")}
        if any(options.get(name, value) != value for name, value in login.items()):
            raise Unsupported("its ssh arguments set another port or user; keep one of them")
        keys = (setting("private_key_file"), options.get("identityfile", ""))
        return replace(
            host,
            address=setting("host"),
            port=login["port"],
            user=login["user"],
            keys=tuple(filter(None, keys)),
            proxy_jump=options.get("proxyjump", ""),
        )
    except Unsupported as error:
        return replace(host, left_out=str(error))


def _text(variables: Variables, name: str) -> str:
    value = variables.get(name)
    if isinstance(value, dict) and "__ansible_vault" in value:
        raise Unsupported(f"{name} is encrypted with Ansible Vault; give it as plain text")
    if isinstance(value, dict | list | bool):
        raise Unsupported(f"{name} is neither text nor a number; correct it")
    text = "" if value is None else str(value).strip()
    if "{{" in text or "{%" in text:
        raise Unsupported(f"{name} is a Jinja template, which is never run; give its value")
    return text


def _check_connection(variables: Variables) -> None:
    connection = _text(variables, "ansible_connection") or "ssh"
    if not _SSH_CONNECTION.fullmatch(connection):
        raise Unsupported(f"ansible_connection is {connection[:60]}, and only SSH hosts are read")
    if Path(_text(variables, "ansible_ssh_executable") or "ssh").name != "ssh":
        raise Unsupported("ansible_ssh_executable is a program that is never run; remove it")
    if "paramiko" in connection and any("_paramiko_" in name for name in variables):
        raise Unsupported("ansible_paramiko_* variables are not read; use the ansible_* ones")


def _ssh_options(variables: Variables) -> dict[str, str]:
    """The options in the arguments that Ansible gives to ssh. As there, the first value wins."""
    try:
        words = [word for name in _SSH_ARGUMENTS for word in shlex.split(_text(variables, name))]
        flags, rest = getopt.getopt(words, _SSH_FLAGS)
    except (ValueError, getopt.GetoptError):
        flags, rest = [], ["?"]
    if rest:
        raise Unsupported("its ssh arguments cannot be read; check their quotes and options")
    options: dict[str, str] = {}
    for flag, value in flags:
        keyword, value = split_line(value) if flag == "-o" else (_FLAG_KEYWORDS.get(flag), value)
        if keyword == "proxycommand" and "proxyjump" not in options and value.lower() != "none":
            raise Unsupported("it has a ProxyCommand, which is never run; use ProxyJump")
        if keyword == "hostname" or (keyword == "canonicalizehostname" and value.lower() != "no"):
            raise Unsupported("its ssh arguments change its address; set ansible_host instead")
        if flag == "-F" and value not in ("none", "/dev/null"):
            raise Unsupported("its ssh arguments name a config with -F; use ssh.config_file")
        if keyword:
            options.setdefault(keyword.replace("proxycommand", "proxyjump"), value.strip("\"'"))
    return options

"""The `ssh.targets` and `ssh.defaults` sections: the hosts, and how to log in to them."""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

from mxfleet.config.inventories.importer import Importer, Settings
from mxfleet.config.inventories.source import ADDRESS, USER
from mxfleet.config.keys import formats, types
from mxfleet.config.keys.declare import Key, Keys
from mxfleet.config.keys.types import list_of, mapping_of
from mxfleet.config.parsing.fields import Field
from mxfleet.config.parsing.variables import NAME as VARIABLE_NAME
from mxfleet.config.problems import suggest
from mxfleet.core.text import guesses
from mxfleet.core.text.quoting import SHELLS
from mxfleet.core.values.settings import Target, Targets

_HOST_KEY = 'the host\'s public key, "ssh-ed25519 AAAA...", as `ssh-keyscan HOST` prints it'
_REQUIRED = {
    "host": "a host's name or address, without user or port",
    "user": "the account to log in to",
}

_file = types.optional(formats.existing_file)


class TargetDefaultsKeys(Keys, of=Target):
    """Values for every SSH target that lacks its own. See [Hosts](hosts.md#defaults)."""

    host = Key(types.matching(ADDRESS, _REQUIRED["host"]))
    """The host's name or address. An SSH target needs one."""
    port = Key(types.integer(most=65535))
    """The SSH port."""
    user = Key(types.matching(USER, _REQUIRED["user"]))
    """The account to log in to. An SSH target needs one."""
    key_file = Key(_file)
    """A private key. An SSH target needs one, unless `agent` is true."""
    passphrase = Key(types.text)
    """The passphrase of the private key."""
    certificate_file = Key(_file)
    """An OpenSSH user certificate for the key."""
    agent = Key(types.boolean)
    """Offer the keys of the ssh-agent at `SSH_AUTH_SOCK`."""
    host_key = Key(list_of(types.text.later))
    """The host's public keys. An SSH target needs them, unless `known_hosts` is set."""
    known_hosts = Key(_file)
    """A file of host keys, in OpenSSH's format."""
    jump = Key(types.trimmed)
    """Another target to connect through. Empty text means none."""
    tags = Key(list_of(types.matching(types.NAME, "one word")))
    """Names for groups of hosts."""
    shell = Key(types.choice(*SHELLS).then(lambda shell: shell or "sh"))
    """The family of the login shell."""


def _variables(field: Field) -> dict[str, Field]:
    for name, entry in field.entries().items():
        if not VARIABLE_NAME.fullmatch(name):
            entry.report("cannot be a variable's name; use ASCII letters, digits and _")
    return field.entries()


class TargetKeys(TargetDefaultsKeys, of=Target):
    """One SSH host, or the launcher's own machine. See [Hosts](hosts.md)."""

    local = Key(types.boolean)
    """Run commands on the launcher's machine. Such a target takes only `env` and `tags`."""
    env = Key(mapping_of(types.text, _variables).then(lambda env: tuple(env.items())))
    """The whole environment of a local target's commands."""


def read_targets(ssh: Field) -> tuple[Targets, bool]:
    """Read an `ssh` section's own and imported targets, with its defaults under them.

    The second result is false if an inventory could not be read, so that hosts are missing.
    """
    errors = len(ssh.context.problems)
    defaults = _settings(ssh["defaults"], TargetDefaultsKeys, {})
    defaults_are_valid = len(ssh.context.problems) == errors
    entries = types.named(ssh["targets"])
    own = {name: _settings(entry, TargetKeys, defaults) for name, entry in entries.items()}
    imported = Importer(ssh, own, defaults)
    hosts = _with_defaults(own | imported.settings, defaults)
    for name, entry in entries.items():
        _check_kind(entry, hosts[name])
        if defaults_are_valid and entry["local"].valid:
            for key, what in _lacking(hosts[name]):
                entry[key].expected(what)
    for name in imported.settings if defaults_are_valid else ():
        for key, what in _lacking(hosts[name]):
            imported.errors.add(imported.sources[name], f"no {key}; in ssh.defaults, add {what}")
    ssh.context.problems.extend(imported.errors.problems())
    if imported.complete:
        jumps = {
            name: entries[name]["jump"] if name in own else imported.field(name) for name in hosts
        }
        _check_jumps(jumps, ssh["defaults"]["jump"], hosts)
    names = [name for name in hosts if name not in imported.jump_only]
    taken = {name.lower() for name in names}
    for entry in (ssh["defaults"], *entries.values()):
        for tag in entry["tags"].each():
            if tag.text().strip().lower() in taken:
                tag.report(f"{tag.written} is also a target's name; rename the tag or the target")
    hops = {name: hosts[name] for name in imported.jump_only & hosts.keys()}
    return Targets({name: _with_hops(hosts[name], hops) for name in names}), imported.complete


def _with_hops(target: Target, hops: Mapping[str, Target]) -> Target:
    found: dict[str, Target] = {}
    name = target.jump
    while name in hops and name not in found:
        found[name], name = hops[name], hops[name].jump
    return replace(target, hops=tuple(found.values())) if found else target


def _settings(field: Field, keys: type[Keys], defaults: Settings) -> Settings:
    """The values that are written in one mapping."""
    own = keys.read(field)
    has_others = any(
        key in each for each in (own, defaults) for key in ("known_hosts", "host_keys")
    )
    if pinned := [entry for entry in field["host_key"].each() if entry.text() or not has_others]:
        own["host_keys"] = tuple(map(_host_key, pinned))
    if "key_file" in own and own["key_file"].suffix == ".pub":
        field["key_file"].report("is the public half of a key; name the file without .pub")
    return own


def _with_defaults(hosts: Mapping[str, Settings], defaults: Settings) -> dict[str, Target]:
    """Make the targets. The default jump host, and those on the way to it, do not go through it."""
    targets = {name: _target(name, own, defaults) for name, own in hosts.items()}
    on_the_way, name = set(), defaults.get("jump", "")
    while name in hosts and name not in on_the_way:
        on_the_way.add(name)
        targets[name] = replace(targets[name], jump=hosts[name].get("jump", ""))
        name = targets[name].jump
    return targets


def _target(name: str, own: Settings, defaults: Settings) -> Target:
    if own.get("local"):
        tags, env = own.get("tags", ()), own.get("env", ())
        return Target(name, "localhost", "", tags=tags, local=True, env=env, shell="sh")
    under: Settings = {"host": "", "user": ""} | defaults
    if "host_keys" in own or "known_hosts" in own:  # A pinned key must be the only one trusted.
        under |= {"host_keys": (), "known_hosts": None}
    if "key_file" in defaults and own.get("key_file") not in (None, defaults["key_file"]):
        under |= {"passphrase": "", "certificate_file": None}  # They belong to the other key.
    tags = tuple(dict.fromkeys((*own.get("tags", ()), *defaults.get("tags", ()))))
    return replace(Target(name, **under | own), tags=tags)


def _check_kind(field: Field, target: Target) -> None:
    """Report the keys that belong to the other kind of target."""
    if target.local:
        for key in TargetDefaultsKeys.declared:
            if key != "tags" and field[key]:
                field[key].report("is only for an SSH target; remove it, or remove `local`")
    elif field["env"] and field["local"].valid:
        field["env"].report("is only for a target with `local: true`; set variables in `run`")


def _lacking(target: Target) -> Iterator[tuple[str, str]]:
    """Yield each key that an SSH target needs and lacks, with a description of its value."""
    if target.local:
        return
    yield from ((key, what) for key, what in _REQUIRED.items() if not getattr(target, key))
    if not target.key_file and not target.agent:
        yield "key_file", "the path of a private key (or set `agent: true`)"
    if not target.host_keys and not target.known_hosts:
        yield "host_key", f"{_HOST_KEY} (or set known_hosts)"


def _check_jumps(own: Mapping[str, Field], default: Field, targets: Mapping[str, Target]) -> None:
    """Check that each jump host is an SSH target, and that every chain of them ends."""
    for field in (default, *own.values()):
        if (jump := field.text().strip()) and jump not in targets:
            others = (name for name in targets if own.get(name) is not field)
            fix = suggest(jump, others, guesser=guesses.host)
            field.report(f"no target is named {field.written}; {fix}")
        elif jump and targets[jump].local:
            field.report(f"{field.written} is a local target; a jump host must be an SSH target")
    reached_from: dict[str, str] = {}
    for start in targets:
        name = start
        while name in targets and name not in reached_from:
            reached_from[name], name = start, targets[name].jump
        if reached_from.get(name) == start and targets[start].jump:
            own[name].report("the jump hosts lead in a circle; remove `jump` from one of them")


def _host_key(field: Field) -> str:
    """Read a key's type and data. A host name before them and a comment after are dropped."""
    text = field.required(_HOST_KEY).strip()
    words = text.split()
    if "\n" not in text and not text.startswith("@"):
        for kind, key in pairwise(words[:3]):
            if _is_key(kind, key):
                return f"{kind} {key}"
    field.expected(_HOST_KEY)
    return ""


def _is_key(kind: str, key: str) -> bool:
    """Check the SSH wire format: length-prefixed strings, of which the first is the type."""
    try:
        rest = base64.b64decode(key, validate=True)
    except ValueError:
        return False
    strings: list[bytes] = []
    while rest:
        end = 4 + int.from_bytes(rest[:4])
        if end > len(rest) or len(strings) > 8:
            return False
        strings.append(rest[4:end])
        rest = rest[end:]
    return len(strings) > 1 and strings[0] == kind.encode()

"""The `ssh.targets` section: the hosts, and how to log in to them."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from mxfleet.config.keys import formats, types
from mxfleet.config.keys.declare import Key, Keys
from mxfleet.config.keys.types import list_of, mapping_of
from mxfleet.config.parsing.fields import Field
from mxfleet.config.problems import suggest
from mxfleet.core.text import guesses
from mxfleet.core.text.quoting import SHELLS
from mxfleet.core.values.settings import Target

_HOST_KEY = 'the host\'s public key, "ssh-ed25519 AAAA...", as `ssh-keyscan HOST` prints it'
_HOST = r"\w[\w.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(?:%\w+)?"

_host = types.matching(_HOST, "a host's name or address, without user or port")
_file = types.optional(formats.existing_file)


class TargetKeys(Keys, of=Target):
    """One host. See [Hosts](hosts.md)."""

    host = Key(_host, required=True)
    """The host's name or address."""
    port = Key(types.integer(most=65535))
    """The SSH port."""
    user = Key(types.matching(r"[^\s:]+", "the account to log in to"), required=True)
    """The account to log in to."""
    key_file = Key(_file)
    """A private key. It is required unless `agent` is true."""
    passphrase = Key(types.text)
    """The passphrase of the private key."""
    certificate_file = Key(_file)
    """An OpenSSH user certificate for the key."""
    agent = Key(types.boolean)
    """Offer the keys of the ssh-agent at `SSH_AUTH_SOCK`."""
    host_key = Key(list_of(types.text.later))
    """The host's public keys. It is required unless `known_hosts` is set."""
    known_hosts = Key(_file)
    """A file of host keys, in OpenSSH's format."""
    jump = Key(types.trimmed)
    """Another target to connect through."""
    tags = Key(list_of(types.matching(types.NAME, "one word")))
    """Names for groups of hosts."""
    shell = Key(types.choice(*SHELLS).then(lambda shell: shell or "sh"))
    """The family of the login shell."""


@TargetKeys.type
def _target(field: Field) -> Target:
    target = Target(field.name, **TargetKeys.read(field))
    keys = [entry for entry in field["host_key"].each() if entry.text() or not target.known_hosts]
    target = replace(target, host_keys=tuple(map(_host_key, keys)))
    if not target.key_file and not target.agent:
        field["key_file"].expected("the path of a private key (or set `agent: true`)")
    if target.key_file and target.key_file.suffix == ".pub":
        field["key_file"].report("is the public half of a key; name the file without .pub")
    if not target.host_keys and not target.known_hosts:
        field["host_key"].expected(f"{_HOST_KEY} (or set known_hosts)")
    return target


def _targets(field: Field) -> dict[str, Target]:
    entries = types.named(field)
    targets = {name: _target(entry) for name, entry in entries.items()}
    names = {name.lower() for name in targets}
    for name, entry in entries.items():
        _check_jump(entry["jump"], targets[name], targets)
        for tag in entry["tags"].each():
            if tag.text().strip().lower() in names:
                tag.report(f"{tag.written} is also a target's name; rename the tag or the target")
    return targets


targets = replace(mapping_of(_target), read=_targets)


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


def _check_jump(field: Field, target: Target, targets: Mapping[str, Target]) -> None:
    if target.jump and target.jump not in targets:
        others = (name for name in targets if name != target.name)
        fix = suggest(target.jump, others, guesser=guesses.host)
        field.report(f"no target is named {field.written}; {fix}")
    seen = {target.name}
    while target.jump in targets:
        if target.jump in seen:
            field.report("the jump hosts lead in a circle; remove `jump` from one of them")
            return
        target = targets[target.jump]
        seen.add(target.name)

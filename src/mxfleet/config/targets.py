"""`ssh.targets`."""

import base64
from collections.abc import Mapping
from itertools import pairwise

from mxfleet.config import formats
from mxfleet.config.fields import Field
from mxfleet.config.problems import suggest
from mxfleet.core.text import guesses
from mxfleet.core.text.quoting import SHELLS
from mxfleet.core.values.settings import Target

_HOST_KEY = 'the host\'s public key, "ssh-ed25519 AAAA...", as `ssh-keyscan HOST` prints it'


def read_targets(field: Field) -> dict[str, Target]:
    entries = formats.named(field)
    targets = {name: _target(name, entry) for name, entry in entries.items()}
    names = {name.lower() for name in targets}
    for name, entry in entries.items():
        _check_jump(entry["jump"], targets[name], targets)
        for tag in entry["tags"].each():
            if tag.text().strip().lower() in names:
                tag.fault(f"{tag.written} is also a target's name; rename the tag or the target")
    return targets


def _target(name: str, field: Field) -> Target:
    field.keys(
        *("host", "port", "user", "key_file", "passphrase", "certificate_file", "agent"),
        *("host_key", "known_hosts", "jump", "tags", "shell"),
    )
    files = {
        key: formats.existing(field[key])
        for key in ("key_file", "certificate_file", "known_hosts")
        if field[key].text()
    }
    target = Target(
        name=name,
        host=field["host"].matching(
            r"\w[\w.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(?:%\w+)?",
            "a host's name or address, without user or port",
        ),
        user=field["user"].matching(r"[^\s:]+", "the account to log in to"),
        port=field["port"].whole(Target.port, most=65535),
        key_file=files.get("key_file"),
        passphrase=field["passphrase"].text(),
        certificate_file=files.get("certificate_file"),
        agent=field["agent"].flag(False),
        host_keys=tuple(
            _host_key(entry)
            for entry in field["host_key"].each()
            if entry.text() or "known_hosts" not in files
        ),
        known_hosts=files.get("known_hosts"),
        jump=field["jump"].text().strip(),
        tags=tuple(tag.matching(formats.NAME, "one word") for tag in field["tags"].each()),
        shell=field["shell"].choice(SHELLS, "sh") if field["shell"] else "",
    )
    if not target.key_file and not target.agent:
        field["key_file"].expected("the path of a private key (or set `agent: true`)")
    if target.key_file and target.key_file.suffix == ".pub":
        field["key_file"].fault("is the public half of a key; name the file without .pub")
    if not target.host_keys and not target.known_hosts:
        field["host_key"].expected(f"{_HOST_KEY} (or set known_hosts)")
    return target


def _host_key(field: Field) -> str:
    """The type and the key, without a host's name before them or a comment after."""
    text = field.required(_HOST_KEY).strip()
    words = text.split()
    if "\n" not in text and not text.startswith("@"):
        for kind, key in pairwise(words[:3]):
            if _is_key(kind, key):
                return f"{kind} {key}"
    field.expected(_HOST_KEY)
    return ""


def _is_key(kind: str, key: str) -> bool:
    """A key is a row of strings, each after its length, and the first is its type."""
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
        mend = suggest(target.jump, others, guesser=guesses.host)
        field.fault(f"no target is named {field.written}; {mend}")
    seen = {target.name}
    while target.jump in targets:
        if target.jump in seen:
            field.fault("the jump hosts lead in a circle; let one of them be reached directly")
            return
        target = targets[target.jump]
        seen.add(target.name)

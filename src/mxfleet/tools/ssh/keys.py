"""Reads a target's keys, certificate and `known_hosts` as `ssh` does, and reports errors."""

import codecs
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

import asyncssh
from asyncssh import SSHKey, SSHKeyPair, SSHKnownHosts

from mxfleet.core.text.mask import Mask
from mxfleet.core.values.settings import Target
from mxfleet.core.wording import Language, Sentence
from mxfleet.core.wording import tools as say
from mxfleet.tools.text import cause

Trust = tuple[list[SSHKey], list[SSHKey], list[SSHKey]]  # Host keys, CA keys and revoked keys.

_PUBLIC = re.compile(rb"\s*(?:(?:ssh|ecdsa|sk)-\S+ AAAA|-+ ?BEGIN [A-Z0-9 ]*PUBLIC KEY)")
_MAX_LISTED = 10
# Logins that start together would otherwise all miss the cache, and each parse the same file.
_parsing_hosts, _unlocking = threading.Lock(), threading.Lock()


class BadSetting(Exception):
    """A target's setting cannot be used. If no `problem` is given, `__cause__` says why."""

    def __init__(self, setting: str, problem: Sentence | None = None) -> None:
        self.setting, self._problem = setting, problem

    def reason(self, mask: Mask, language: Language) -> str:
        """Say what is wrong in a few words."""
        return self._problem(language) if self._problem else cause(self.__cause__ or self, mask)


@contextmanager
def reading(setting: str) -> Iterator[None]:
    """Raise `BadSetting` for this setting if a file cannot be read or parsed."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise BadSetting(setting) from error


@dataclass
class _KnownHosts:
    trusted: SSHKnownHosts = field(default_factory=SSHKnownHosts)
    # Kept separately, because asyncssh forgets the keys revoked for `[host]:port` when it falls
    # back to `host`.
    revoked: SSHKnownHosts = field(default_factory=SSHKnownHosts)
    skipped: list[int] = field(default_factory=list)  # Line numbers.

    def add(self, words: list[str]) -> None:
        marker = words.pop(0) if words[0].startswith("@") else ""
        names, kind, key = words[:3]
        asyncssh.import_public_key(f"{kind} {key}")  # `load` would silently skip an invalid key.
        if not names.startswith("|"):
            # In asyncssh an empty name, such as after a trailing comma, matches every host.
            names = ",".join(filter(None, names.lower().split(",")))
        if marker == "@revoked":
            self.revoked.load(f"{names} {kind} {key}")
        else:
            self.trusted.load(f"{marker} {names} {kind} {key}")


@lru_cache(maxsize=8)  # Many targets share a file.
def _parse_known_hosts(data: bytes) -> _KnownHosts:
    known = _KnownHosts()
    for number, line in enumerate(data.splitlines(), 1):
        words = line.decode("utf-8-sig", errors="replace").split()
        if words and not words[0].startswith("#"):
            try:
                known.add(words)
            except ValueError:
                known.skipped.append(number)
    return known


def trusted_keys(target: Target) -> Trust:
    """Return the target's trusted host keys, trusted CA keys and revoked keys."""
    with reading("host_key"):
        pinned = [asyncssh.import_public_key(line) for line in target.host_keys]
    if not target.known_hosts:
        return pinned, [], []
    with reading("known_hosts"), _parsing_hosts:
        known = _parse_known_hosts(target.known_hosts.read_bytes())
    host, port = target.host.lower(), None if target.port == 22 else target.port
    hosts, authorities, *_ = known.trusted.match(host, "", port)
    revoked = [key for each in {port, None} for key in known.revoked.match(host, "", each)[0]]
    return [*pinned, *hosts], list(authorities), revoked


def own_keys(target: Target) -> list[SSHKeyPair]:
    """Load the target's `key_file`, with its certificate if it has one."""
    if not target.key_file:
        return []
    with reading("key_file"), _unlocking:
        key = _unlock(target.key_file.read_bytes(), target.passphrase)
    if not (certificate := own_certificate(target)):
        return list(asyncssh.load_keypairs([key]))
    with reading("certificate_file"):
        return list(asyncssh.load_keypairs([(key, certificate)]))


def own_certificate(target: Target) -> asyncssh.SSHCertificate | None:
    """Load the target's `certificate_file`, if it has one."""
    if not target.certificate_file:
        return None
    with reading("certificate_file"):
        data = target.certificate_file.read_bytes()
        return asyncssh.import_certificate(data.removeprefix(codecs.BOM_UTF8))


@lru_cache(maxsize=32)  # Unlocking is slow by design, and many targets share a key.
def _unlock(data: bytes, passphrase: str) -> SSHKey:
    data = data.removeprefix(codecs.BOM_UTF8)
    if data.lstrip().startswith(b"PuTTY-User-Key-File"):
        raise BadSetting("key_file", say.PUTTY_KEY)
    if _PUBLIC.match(data) and b"PRIVATE KEY" not in data:
        raise BadSetting("key_file", say.PUBLIC_KEY)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadSetting("key_file", say.UTF16_KEY)
    try:
        return asyncssh.import_private_key(data, passphrase or None)
    except ValueError as error:
        if b"ENCRYPTED" not in data and "passphrase" not in str(error).lower():
            raise
        problem = say.WRONG_PASSPHRASE if passphrase else say.NO_PASSPHRASE
        raise BadSetting("key_file", problem) from error


def key_problems(target: Target, mask: Mask) -> Iterator[str]:
    """List the problems in a target's key files without connecting, for `mxfleet check`."""
    for read in (own_keys if target.key_file else own_certificate, trusted_keys):
        try:
            read(target)
        except BadSetting as error:
            yield f"{error.setting} cannot be used: {error.reason(mask, 'en')}"
            if read is trusted_keys:
                return
    if not target.known_hosts:
        return
    if skipped := _parse_known_hosts(target.known_hosts.read_bytes()).skipped:
        numbers = ", ".join(map(str, skipped[:_MAX_LISTED])) + ", …" * bool(skipped[_MAX_LISTED:])
        yield f"{target.known_hosts} has lines that cannot be read and are skipped: {numbers}"
    hosts, authorities, revoked = trusted_keys(target)
    if all(key in revoked for key in [*hosts, *authorities]):
        what = "only revoked keys" if hosts or authorities else "no key"
        scan = f"ssh-keyscan -p {target.port} {target.host}"
        yield f"known_hosts has {what} for this host; verify and add what `{scan}` prints"

"""Describes a repo, and decides which of its files may be read."""

import codecs
import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

_SNIFF = 8192  # Extra bytes to read, to detect a key that starts just before the limit.
_SECRET_FOLDERS = frozenset((".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store"))
_SECRET_FOLDERS |= {".env", ".envs", ".secrets"}
# A folder named `secrets` may be a source package, so these extensions are allowed in it.
_SOURCE = (".py", ".go", ".rs", ".js", ".ts", ".java", ".kt", ".rb", ".c", ".h", ".cs", ".md")
_SECRET_NAME = re.compile(
    r"""\.env([._-].*|rc|~)? | .*\.env(\.(local|bak|old|dev\w*|prod\w*|staging)|~)?
    | (id_(rsa|dsa|ecdsa|ed25519)|ssh_host_\w+_key)([_-][\w-]*)?(\.(bak|old))?
    | .*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|tfvars|tfstate|tfstate\.backup)
    | [._]netrc | \.(npmrc|pypirc|pgpass|my\.cnf|htpasswd|git-credentials|dockercfg|s3cfg)
    | \.vault[_-](token|pass.*) | kubeconfig
    | (.*[._-])?(credentials|secrets?)\.(json|ya?ml|toml|ini|cfg|conf|csv|txt|properties)
    | \.?(credentials|secrets) | (client_secret|service[_-]?account).*\.json""",
    re.VERBOSE | re.DOTALL,
)
_EXAMPLE = re.compile(r"[._-](example|sample|template|dist)(\.\w+)?$")
# Source code can mention a key header, so a line of Base64 must follow it.
_PRIVATE_KEY = re.compile(
    rb"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?----[\s\S]{0,300}?[A-Za-z0-9+/]{40}"
    rb"|PuTTY-User-Key-File-\d: \w|AGE-SECRET-KEY-1[A-Z0-9]{50}"
)
_KEY_MARKS = (b"PRIVATE KEY", b"PuTTY-User-Key", b"AGE-SECRET-KEY")

Inode = tuple[int, int]


@dataclass(frozen=True)
class Repo:
    """A folder that an agent may work in."""

    name: str
    root: Path  # With symlinks resolved.
    exclude: tuple[str, ...] = ()  # Further patterns, as in a .gitignore.
    private: tuple[Path, ...] = ()  # The fleet's own config, data and keys: never listed or read.


def is_secret(path: PurePath) -> bool:
    """Whether the name suggests a secret. The path must be relative to the repo's root."""
    if not _SECRET_FOLDERS.isdisjoint(part.lower() for part in path.parts):
        return True
    name = path.name.lower()
    if "secrets" in map(str.lower, path.parts[:-1]) and not name.endswith(_SOURCE):
        return True
    return bool(_SECRET_NAME.fullmatch(name)) and not _EXAMPLE.search(name)


def private_inodes(repo: Repo) -> frozenset[Inode]:
    """Return the inodes of the private paths.

    Names are not enough, because hard links, bind mounts and case-insensitive file systems give a
    file other names.
    """
    found = set()
    for path in repo.private:
        with suppress(OSError):
            found.add(inode(path.stat()))
    return frozenset(found)


def inode(status: os.stat_result) -> Inode:
    """Return the device and inode numbers, which identify a file."""
    return status.st_dev, status.st_ino


def readable_path(repo: Repo, relative: str) -> Path | None:
    """Resolve the path. Return None if it is missing, outside the repo, secret or private."""
    try:
        real = Path(os.path.realpath(repo.root / relative, strict=True))
        names = PurePath(relative), real.relative_to(repo.root)
        if any(is_secret(name) or ".git" in map(str.lower, name.parts) for name in names):
            return None
        above = (inode(each.stat()) for each in (real, *real.parents))
        return real if private_inodes(repo).isdisjoint(above) else None
    except (OSError, ValueError):
        return None


def read_text(repo: Repo, relative: str, limit: int) -> str | None:
    """Read the first `limit` bytes. Return None for a binary or forbidden file. It blocks."""
    path = readable_path(repo, relative)
    data = text_bytes(path, limit) if path else None
    if data is None:
        return None
    # Unlike `bytes.decode`, this drops a character that the limit cut in two.
    return codecs.getincrementaldecoder("utf-8")("replace").decode(data, len(data) < limit)


def text_bytes(path: str | Path, limit: int) -> bytes | None:
    """Like `read_text`, for a path that is already validated. A symlink is not followed."""
    try:
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode):
            return None  # Even opening a device or a FIFO can have side effects.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            data = os.read(descriptor, min(limit + _SNIFF, status.st_size))
        finally:
            os.close(descriptor)
    except OSError:
        return None
    return None if b"\0" in data or contains_key(data) else data[:limit]


def contains_key(data: bytes) -> bool:
    """Whether the data contains a private key."""
    return any(mark in data for mark in _KEY_MARKS) and bool(_PRIVATE_KEY.search(data))

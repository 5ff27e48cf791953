"""A repo, and which of its files may be read at all."""

import codecs
import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

_SNIFF = 8192  # Read beyond the limit, so that a key which starts just inside it is seen.
_SECRET_FOLDERS = frozenset((".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store"))
_SECRET_FOLDERS |= {".env", ".envs", ".secrets"}
# A folder named `secrets` may as well be the package that handles them.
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
# A header alone is only code that speaks of keys: a line of Base64 must follow it.
_PRIVATE_KEY = re.compile(
    rb"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?----[\s\S]{0,300}?[A-Za-z0-9+/]{40}"
    rb"|PuTTY-User-Key-File-\d: \w|AGE-SECRET-KEY-1[A-Z0-9]{50}"
)
_KEY_MARKS = (b"PRIVATE KEY", b"PuTTY-User-Key", b"AGE-SECRET-KEY")

Inode = tuple[int, int]


@dataclass(frozen=True)
class Repo:
    name: str
    root: Path  # Resolved.
    exclude: tuple[str, ...] = ()  # Further patterns, as in a .gitignore.
    private: tuple[Path, ...] = ()  # The fleet's own config, data and keys: never listed or read.


def is_secret(path: PurePath) -> bool:
    """By its name alone. Give it the path from the repo's root."""
    if not _SECRET_FOLDERS.isdisjoint(part.lower() for part in path.parts):
        return True
    name = path.name.lower()
    if "secrets" in map(str.lower, path.parts[:-1]) and not name.endswith(_SOURCE):
        return True
    return bool(_SECRET_NAME.fullmatch(name)) and not _EXAMPLE.search(name)


def private_inodes(repo: Repo) -> frozenset[Inode]:
    """A hard link, a bind mount or a file system that ignores case gives a file other names."""
    found = set()
    for path in repo.private:
        with suppress(OSError):
            found.add(inode(path.stat()))
    return frozenset(found)


def inode(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


def readable_path(repo: Repo, relative: str) -> Path | None:
    """Where the path leads, if that exists inside the repo and is neither secret nor private."""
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
    """The first `limit` bytes, or None for what is not text or must not be read. It blocks."""
    path = readable_path(repo, relative)
    data = text_bytes(path, limit) if path else None
    if data is None:
        return None
    # Unlike `bytes.decode`, this drops a character that the limit cut in two.
    return codecs.getincrementaldecoder("utf-8")("replace").decode(data, len(data) < limit)


def text_bytes(path: str | Path, limit: int) -> bytes | None:
    """As `read_text`, for a path that has been judged already. A link is not followed."""
    try:
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode):
            return None  # Merely opening a device or a FIFO can set something off.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            data = os.read(descriptor, min(limit + _SNIFF, status.st_size))
        finally:
            os.close(descriptor)
    except OSError:
        return None
    return None if b"\0" in data or holds_key(data) else data[:limit]


def holds_key(data: bytes) -> bool:
    return any(mark in data for mark in _KEY_MARKS) and bool(_PRIVATE_KEY.search(data))

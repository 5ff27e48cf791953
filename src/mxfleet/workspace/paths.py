"""Validates a path from a person or a model, both as written and after resolving symlinks."""

import errno
import os
import unicodedata
from contextlib import suppress
from pathlib import Path, PurePath

from mxfleet.core.text import command_parser
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.core.wording import Language, Sentence
from mxfleet.core.wording import workspace as say
from mxfleet.workspace.repo import Repo, contains_key, inode, is_secret, private_inodes

MAX_MB = 10


class ToolError(Exception):
    """A call cannot continue. The tools of this package turn this error into an outcome."""

    def __init__(self, status: Status, sentence: Sentence, **values: object) -> None:
        self._status, self._sentence, self._values = status, sentence, values

    def outcome(self, language: Language) -> Outcome:
        """Return the failed call's outcome, explained in this language."""
        return Outcome(self._status, why=self._sentence(language, **self._values))


def locate(repo: Repo, asked: str) -> Path:
    """Resolve and validate a path. The file does not have to exist."""
    if (shown := command_parser.visible(asked)) != asked:
        raise ToolError(Status.REFUSED, say.BAD_NAME, path=shown)
    real = Path(os.path.realpath(repo.root / asked))
    # At a symlink loop, `realpath` stops and leaves later symlinks unresolved.
    resolved = os.path.realpath(real) == str(real)
    if asked.startswith("~/") or not resolved or not real.is_relative_to(repo.root):
        raise ToolError(Status.REFUSED, say.OUTSIDE, path=asked)
    names = PurePath(asked.removeprefix(f"{repo.root}/")), real.relative_to(repo.root)
    if any(part.lower() == ".git" for name in names for part in name.parts):
        raise ToolError(Status.REFUSED, say.IN_GIT, path=asked)
    if any(map(is_secret, names)):
        raise ToolError(Status.REFUSED, say.SECRET, path=asked)
    if _is_private(repo, real):
        raise ToolError(Status.REFUSED, say.PRIVATE, path=asked)
    return real


def existing(repo: Repo, asked: str) -> Path:
    """Like `locate`, but the path must exist. The error suggests a similar name."""
    path = locate(repo, asked)
    if os.path.lexists(path):
        return path
    siblings = {name.lower(): name for name in names_in(repo, path.parent)}
    if guess := command_parser.closest(path.name, siblings):
        similar = name_of(repo, path.parent / siblings[guess])
        raise ToolError(Status.FAILED, say.MISSING_WITH_GUESS, path=asked, guess=similar)
    raise ToolError(Status.FAILED, say.MISSING, path=asked)


def as_typed(repo: Repo, asked: str) -> Path:
    """Like `existing`, but tolerates differences in quotes, dashes and Unicode normalisation."""

    def plain(name: str) -> str:
        return unicodedata.normalize("NFC", command_parser.fix_punctuation(name))

    if os.path.lexists(path := locate(repo, asked)):
        return path
    found = repo.root
    for part in path.relative_to(repo.root).parts:
        names = (each.name for each in found.iterdir()) if found.is_dir() else ()
        alike = [name for name in names if plain(name) == plain(part)]
        if len(alike) != 1:
            return existing(repo, asked)
        found = locate(repo, name_of(repo, found / alike[0]))
    return existing(repo, name_of(repo, found))


def names_in(repo: Repo, folder: Path, limit: int = 1001) -> list[str]:
    """List the names in a folder that tools may access. A folder's name ends in a slash."""
    names: list[str] = []
    with suppress(FileNotFoundError, NotADirectoryError):
        for path in sorted(folder.iterdir()) if folder.is_relative_to(repo.root) else ():
            with suppress(ToolError, PermissionError):
                names.append(path.name + "/" * locate(repo, name_of(repo, path)).is_dir())
            if len(names) == limit:
                break
    return names


def name_of(repo: Repo, path: Path) -> str:
    """Return the path relative to the repo's root."""
    return str(path.relative_to(repo.root))


def content(repo: Repo, path: Path) -> bytes | None:
    """Read a path that `locate` returned. Return None if the file does not exist."""
    name = name_of(repo, path)
    try:
        path.lstat()
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        raise ToolError(Status.FAILED, say.NOT_A_FOLDER, path=name) from None
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        raise ToolError(Status.FAILED, say.NAME_TOO_LONG, path=f"{name[:100]}…") from None
    if not path.is_file():  # Even opening a device or a FIFO can have side effects.
        raise ToolError(Status.FAILED, say.NOT_A_FILE, path=name)
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        data = file.read(MAX_MB * 10**6 + 1)
    if contains_key(data):
        raise ToolError(Status.REFUSED, say.SECRET, path=name)
    if len(data) > MAX_MB * 10**6:
        raise ToolError(Status.REFUSED, say.TOO_LARGE, path=name, limit=MAX_MB)
    return data


def as_text(data: bytes, name: str) -> str:
    """Decode a text file. Invalid UTF-8 is preserved, so that an edit does not change it."""
    if b"\0" in data:
        raise ToolError(Status.FAILED, say.NOT_TEXT, path=name)
    return data.decode(errors="surrogateescape")


def _is_private(repo: Repo, real: Path) -> bool:
    if any(real.is_relative_to(os.path.realpath(each)) for each in repo.private):
        return True  # This also covers files that do not exist yet, such as a plugin.py.
    private = private_inodes(repo)
    for each in (real, *real.parents):
        with suppress(OSError):
            if inode(each.stat()) in private:
                return True
    return False

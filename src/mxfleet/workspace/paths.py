"""Judges a path that a person or a model gave. It is judged as written, and where it leads."""

import errno
import os
import unicodedata
from contextlib import suppress
from pathlib import Path, PurePath

from mxfleet.core.text import command_parser
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.core.wording import Language, Sentence
from mxfleet.core.wording import workspace as say
from mxfleet.workspace.repo import Repo, holds_key, inode, is_secret, private_inodes

LARGEST_MB = 10


class Obstacle(Exception):
    """Why a call cannot go on. It never leaves this package: the tools turn it into an outcome."""

    def __init__(self, status: Status, sentence: Sentence, **values: object) -> None:
        self._status, self._sentence, self._values = status, sentence, values

    def outcome(self, language: Language) -> Outcome:
        return Outcome(self._status, why=self._sentence(language, **self._values))


def locate(repo: Repo, asked: str) -> Path:
    """Where the path leads, whether or not anything is there."""
    if (shown := command_parser.visible(asked)) != asked:
        raise Obstacle(Status.REFUSED, say.BAD_NAME, path=shown)
    real = Path(os.path.realpath(repo.root / asked))
    # At a loop of links `realpath` gives up, and leaves the links that follow as they are.
    settled = os.path.realpath(real) == str(real)
    if asked.startswith("~/") or not settled or not real.is_relative_to(repo.root):
        raise Obstacle(Status.REFUSED, say.OUTSIDE, path=asked)
    names = PurePath(asked.removeprefix(f"{repo.root}/")), real.relative_to(repo.root)
    if any(part.lower() == ".git" for name in names for part in name.parts):
        raise Obstacle(Status.REFUSED, say.IN_GIT, path=asked)
    if any(map(is_secret, names)):
        raise Obstacle(Status.REFUSED, say.SECRET, path=asked)
    if _is_private(repo, real):
        raise Obstacle(Status.REFUSED, say.PRIVATE, path=asked)
    return real


def existing(repo: Repo, asked: str) -> Path:
    path = locate(repo, asked)
    if os.path.lexists(path):
        return path
    beside = {name.lower(): name for name in names_in(repo, path.parent)}
    if guess := command_parser.closest(path.name, beside):
        raise Obstacle(
            Status.FAILED,
            say.MISSING_BUT,
            path=asked,
            guess=name_of(repo, path.parent / beside[guess]),
        )
    raise Obstacle(Status.FAILED, say.MISSING, path=asked)


def as_typed(repo: Repo, asked: str) -> Path:
    """As `existing`, allowing for the quotes, dashes and accents that keyboards write unlike."""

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


def names_in(repo: Repo, folder: Path, most: int = 1001) -> list[str]:
    """Those that may be named at all. A folder's ends in a slash."""
    names: list[str] = []
    with suppress(FileNotFoundError, NotADirectoryError):
        for path in sorted(folder.iterdir()) if folder.is_relative_to(repo.root) else ():
            with suppress(Obstacle, PermissionError):
                names.append(path.name + "/" * locate(repo, name_of(repo, path)).is_dir())
            if len(names) == most:
                break
    return names


def name_of(repo: Repo, path: Path) -> str:
    return str(path.relative_to(repo.root))


def content(repo: Repo, path: Path) -> bytes | None:
    """Of a path that `locate` gave. None if nothing is there."""
    name = name_of(repo, path)
    try:
        path.lstat()
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        raise Obstacle(Status.FAILED, say.BELOW_A_FILE, path=name) from None
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        raise Obstacle(Status.FAILED, say.NAME_TOO_LONG, path=f"{name[:100]}…") from None
    if not path.is_file():  # Merely opening a device or a FIFO can set something off.
        raise Obstacle(Status.FAILED, say.NOT_A_FILE, path=name)
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        data = file.read(LARGEST_MB * 10**6 + 1)
    if holds_key(data):
        raise Obstacle(Status.REFUSED, say.SECRET, path=name)
    if len(data) > LARGEST_MB * 10**6:
        raise Obstacle(Status.REFUSED, say.TOO_LARGE, path=name, limit=LARGEST_MB)
    return data


def as_text(data: bytes, name: str) -> str:
    """Bytes that are no UTF-8 survive, so that an edit leaves them as they were."""
    if b"\0" in data:
        raise Obstacle(Status.FAILED, say.NOT_TEXT, path=name)
    return data.decode(errors="surrogateescape")


def _is_private(repo: Repo, real: Path) -> bool:
    if any(real.is_relative_to(os.path.realpath(each)) for each in repo.private):
        return True  # Also what is not there yet, such as a plugin.py.
    private = private_inodes(repo)
    for each in (real, *real.parents):
        with suppress(OSError):
            if inode(each.stat()) in private:
                return True
    return False

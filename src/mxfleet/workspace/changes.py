"""Works out what a write, an edit, a copy or a move would do to each file. Nothing is changed."""

import os
from dataclasses import dataclass
from pathlib import Path

from mxfleet.core.values.tool_calls import Status
from mxfleet.core.wording import workspace as say
from mxfleet.workspace.paths import (
    LARGEST_MB,
    Obstacle,
    as_text,
    content,
    existing,
    locate,
    name_of,
)
from mxfleet.workspace.repo import Repo

MOST_FILES = 200


@dataclass(frozen=True)
class Change:
    path: Path
    before: bytes | None  # None: the file is new.
    after: bytes
    source: Path | None = None  # What it is a copy of.
    moves: bool = False


def write(repo: Repo, asked: str, text: str) -> list[Change]:
    path = locate(repo, asked)
    if asked.endswith("/"):
        raise Obstacle(Status.FAILED, say.NOT_A_FILE, path=asked)
    before = content(repo, path)
    return [Change(path, before, _encoded(_like(as_text(before or b"", asked), text)))]


def edit(repo: Repo, asked: str, old: str, new: str) -> list[Change]:
    path = existing(repo, asked)
    before = content(repo, path) or b""
    text = as_text(before, asked)
    old, new = _like(text, old), _like(text, new)
    if not old:
        end = _like(text, "\n")
        lines = (part if part.endswith("\n") else part + end for part in (text, new) if part)
        return [Change(path, before, _encoded("".join(lines) if new else text))]
    if (count := text.count(old)) != 1:
        sentence = say.AMBIGUOUS if count else say.NO_SUCH_TEXT
        raise Obstacle(Status.FAILED, sentence, path=asked, count=count)
    return [Change(path, before, _encoded(text.replace(old, new)))]


def copy(repo: Repo, asked: str, to: str, *, moves: bool) -> list[Change]:
    """A file goes into a folder under its own name. A folder's files go into the other folder."""
    source, destination = existing(repo, asked), locate(repo, to)
    if not source.is_dir() and (destination.is_dir() or to.endswith("/")):
        destination /= source.name
    if destination.is_relative_to(source):
        raise Obstacle(Status.FAILED, say.INTO_ITSELF, path=asked)
    changes, size = [], 0
    for file in _files(repo, asked, source, moves=moves):
        path = locate(repo, name_of(repo, destination / file.relative_to(source)))
        real = locate(repo, name_of(repo, file))
        if path.is_relative_to(source) or path == real:
            raise Obstacle(Status.FAILED, say.INTO_ITSELF, path=asked)
        data, before = content(repo, real), content(repo, path)
        if data is None:
            raise Obstacle(Status.FAILED, say.MISSING, path=name_of(repo, file))
        if (size := size + len(data) + len(before or b"")) > 2 * LARGEST_MB * 10**6:
            raise Obstacle(Status.REFUSED, say.TOO_LARGE, path=asked, limit=2 * LARGEST_MB)
        changes.append(Change(path, before, data, real, moves))
    return changes


def _files(repo: Repo, asked: str, source: Path, *, moves: bool) -> list[Path]:
    files = [] if source.is_dir() else [source]
    links = [repo.root / asked] if (repo.root / asked).is_symlink() else []
    for folder, folders, names in os.walk(source):
        files += [Path(folder, name) for name in names]
        files += [Path(folder, name) for name in folders if Path(folder, name).is_symlink()]
        if len(files) > MOST_FILES:
            raise Obstacle(Status.REFUSED, say.TOO_MANY, path=asked, limit=MOST_FILES)
    if not files:
        raise Obstacle(Status.FAILED, say.NO_FILES, path=asked)
    # Moving through a link would take away the file that it leads to.
    if moves and (links := links or [file for file in files if file.is_symlink()]):
        raise Obstacle(Status.FAILED, say.NOT_A_FILE, path=name_of(repo, links[0]))
    return sorted(files)


def _like(file: str, text: str) -> str:
    """With the file's own line endings, which a model cannot see."""
    if "\r\n" in file and file.count("\r\n") == file.count("\n"):
        return text.replace("\r\n", "\n").replace("\n", "\r\n")
    return text


def _encoded(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # Half an emoji, from a model.
        return text.encode(errors="backslashreplace")

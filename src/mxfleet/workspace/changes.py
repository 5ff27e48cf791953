"""Plans what a write, an edit, a copy or a move would do to each file. Nothing is changed."""

import os
from dataclasses import dataclass
from pathlib import Path

from mxfleet.core.values.tool_calls import Status
from mxfleet.core.wording import workspace as say
from mxfleet.workspace.paths import MAX_MB, ToolError, as_text, content, existing, locate, name_of
from mxfleet.workspace.repo import Repo

MAX_FILES = 200


@dataclass(frozen=True)
class Change:
    """The planned change to one file."""

    path: Path
    before: bytes | None  # None: the file is new.
    after: bytes
    source: Path | None = None  # The file that it is copied or moved from.
    moves: bool = False


def write(repo: Repo, asked: str, text: str) -> list[Change]:
    """Plan to create or replace a file."""
    path = locate(repo, asked)
    if asked.endswith("/"):
        raise ToolError(Status.FAILED, say.NOT_A_FILE, path=asked)
    before = content(repo, path)
    return [Change(path, before, _encoded(_match_newlines(as_text(before or b"", asked), text)))]


def edit(repo: Repo, asked: str, old: str, new: str) -> list[Change]:
    """Plan to replace the only occurrence of `old` with `new`. An empty `old` appends."""
    path = existing(repo, asked)
    before = content(repo, path) or b""
    text = as_text(before, asked)
    old, new = _match_newlines(text, old), _match_newlines(text, new)
    if not old:
        end = _match_newlines(text, "\n")
        lines = (part if part.endswith("\n") else part + end for part in (text, new) if part)
        return [Change(path, before, _encoded("".join(lines) if new else text))]
    if (count := text.count(old)) != 1:
        sentence = say.AMBIGUOUS if count else say.NO_SUCH_TEXT
        raise ToolError(Status.FAILED, sentence, path=asked, count=count)
    return [Change(path, before, _encoded(text.replace(old, new)))]


def copy(repo: Repo, asked: str, to: str, *, moves: bool) -> list[Change]:
    """Plan a copy or a move.

    A file keeps its name if `to` is a folder. For a folder, its files go directly into `to`.
    """
    source, destination = existing(repo, asked), locate(repo, to)
    if not source.is_dir() and (destination.is_dir() or to.endswith("/")):
        destination /= source.name
    if destination.is_relative_to(source):
        raise ToolError(Status.FAILED, say.INTO_ITSELF, path=asked)
    changes, size = [], 0
    for file in _files(repo, asked, source, moves=moves):
        path = locate(repo, name_of(repo, destination / file.relative_to(source)))
        real = locate(repo, name_of(repo, file))
        if path.is_relative_to(source) or path == real:
            raise ToolError(Status.FAILED, say.INTO_ITSELF, path=asked)
        data, before = content(repo, real), content(repo, path)
        if data is None:
            raise ToolError(Status.FAILED, say.MISSING, path=name_of(repo, file))
        if (size := size + len(data) + len(before or b"")) > 2 * MAX_MB * 10**6:
            raise ToolError(Status.REFUSED, say.TOO_LARGE, path=asked, limit=2 * MAX_MB)
        changes.append(Change(path, before, data, real, moves))
    return changes


def _files(repo: Repo, asked: str, source: Path, *, moves: bool) -> list[Path]:
    files = [] if source.is_dir() else [source]
    links = [repo.root / asked] if (repo.root / asked).is_symlink() else []
    for folder, folders, names in os.walk(source):
        files += [Path(folder, name) for name in names]
        files += [Path(folder, name) for name in folders if Path(folder, name).is_symlink()]
        if len(files) > MAX_FILES:
            raise ToolError(Status.REFUSED, say.TOO_MANY, path=asked, limit=MAX_FILES)
    if not files:
        raise ToolError(Status.FAILED, say.NO_FILES, path=asked)
    # Moving a symlink would remove the file that it points to.
    if moves and (links := links or [file for file in files if file.is_symlink()]):
        raise ToolError(Status.FAILED, say.NOT_A_FILE, path=name_of(repo, links[0]))
    return sorted(files)


def _match_newlines(file: str, text: str) -> str:
    """Convert the text to the file's line endings, which a model cannot see."""
    if "\r\n" in file and file.count("\r\n") == file.count("\n"):
        return text.replace("\r\n", "\n").replace("\n", "\r\n")
    return text


def _encoded(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # A model can send a lone surrogate.
        return text.encode(errors="backslashreplace")

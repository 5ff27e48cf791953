"""The `read_file` tool.

A path is checked after its symlinks are resolved, and is then opened without following any.
"""

import asyncio
import os
import stat
from itertools import islice
from pathlib import Path

from mxfleet.core.ports import CallContext
from mxfleet.core.values import schema
from mxfleet.core.values.tool_calls import Json, Outcome, Status
from mxfleet.core.wording import tools as say
from mxfleet.tools.builtin.base import BuiltInTool, Declaration
from mxfleet.tools.paths import is_private, open_without_symlinks, real_path
from mxfleet.tools.text import MAX_RESULT, Ends, cause, clean, result_text
from mxfleet.tools.waiting import run_with_timeout

TIMEOUT = 20
MAX_ENTRIES = 1000
_EDGE = 4 * MAX_RESULT  # Bytes to read from each end of a huge file.


async def _run(tool: BuiltInTool, arguments: Json, context: CallContext) -> Outcome:
    reading = asyncio.to_thread(_answer, tool, arguments["path"])
    return await run_with_timeout(reading, TIMEOUT, context, tool.language, effects=False)


def _answer(tool: BuiltInTool, asked: str) -> Outcome:
    try:
        path = _locate(tool, asked)
        if path is None:
            return tool.error(Status.REFUSED, say.PATH_NOT_LISTED, path=asked, paths=tool.allowed)
        if is_private(path, tool.private):
            return tool.error(Status.REFUSED, say.PATH_PRIVATE, path=asked)
        text = _read(tool, path)
    except (FileNotFoundError, NotADirectoryError):
        return tool.error(Status.FAILED, say.NO_SUCH_FILE, path=asked)
    except (OSError, ValueError) as error:
        return tool.error(Status.FAILED, say.UNREADABLE, path=asked, cause=cause(error, tool.mask))
    if text is None:
        return tool.error(Status.FAILED, say.NOT_TEXT, path=asked)
    return Outcome(Status.OK, text)


def _locate(tool: BuiltInTool, asked: str) -> Path | None:
    """Both `disk.md` and `runbooks/disk.md` find a file in the allowed folder `runbooks`."""
    roots = [real_path(root) for root in tool.settings.paths]

    def allowed(path: Path) -> bool:
        return any(map(path.is_relative_to, roots))

    inside = [real_path(root / asked) for root in tool.settings.paths]
    above = [real_path(start / asked) for root in tool.settings.paths for start in root.parents]
    for path in (*inside, *above):
        if allowed(path) and os.path.lexists(path):
            return path
    return inside[0] if inside and all(map(allowed, inside)) else None


def _read(tool: BuiltInTool, path: Path) -> str | None:
    kind = path.lstat().st_mode
    if not (stat.S_ISREG(kind) or stat.S_ISDIR(kind)):
        return None  # Even opening a device or a FIFO can have side effects.
    with open_without_symlinks(path) as descriptor:
        if stat.S_ISDIR(kind):
            return _list(tool, descriptor)
        size = os.fstat(descriptor).st_size
        with open(descriptor, "rb", closefd=False) as file:
            head = file.read(2 * _EDGE) or b""
        if b"\0" in head[:8192]:
            return None
        if size <= 2 * _EDGE:
            return result_text(head.decode(errors="replace"), tool.mask, tool.language)
        tail = os.pread(descriptor, _EDGE, size - _EDGE)
    first, last = (clean(end.decode(errors="replace")) for end in (head[:_EDGE], tail))
    ends = Ends.around_gap(first, size - 2 * _EDGE, last, tool.mask)
    return ends.fit(MAX_RESULT).text(tool.language)


def _list(tool: BuiltInTool, folder: int) -> str:
    with os.scandir(folder) as entries:
        names = sorted(
            entry.name + "/" * entry.is_dir(follow_symlinks=False)
            for entry in islice(entries, MAX_ENTRIES + 1)
        )
    if len(names) > MAX_ENTRIES:
        names[-1] = say.REST_LEFT_OUT(tool.language)
    return result_text("\n".join(names), tool.mask, tool.language)


TOOL = Declaration(
    schema.arguments(path=schema.text("Absolute, or relative to an allowed path.", 4096)),
    "Read a text file, or list a folder. For a long file you get only the start and the end.",
    _run,
    read_only=True,
)

"""`read_file`. A path is judged once its links are resolved, and then opened following none."""

import asyncio
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from mxfleet.core.ports import CallContext
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.settings import ToolSettings
from mxfleet.core.values.tool_calls import Job, Outcome, Status, ToolSpec
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say
from mxfleet.tools import schema
from mxfleet.tools.text import MAX_RESULT, Ends, cause, clean, result_text
from mxfleet.tools.waiting import Interruption, interrupted, within

TIMEOUT = 20
MAX_ENTRIES = 1000
_EDGE = 4 * MAX_RESULT  # What is read from each end of a huge file.


class ReadFile:
    def __init__(
        self, settings: ToolSettings, private: Sequence[Path], mask: Mask, language: Language
    ) -> None:
        self._roots, self._private = settings.paths, private
        self._mask, self._language = mask, language
        self._listed = ", ".join(map(str, settings.paths))
        self.spec = ToolSpec(
            settings.name,
            "Read a text file, or list a folder. Of a long file you get the start and the end. "
            f"Allowed paths: {self._listed}.",
            schema.arguments(path=schema.text("Absolute, or relative to an allowed path.", 4096)),
            read_only=True,
            grant=settings.grant,
        )

    async def run(self, job: Job, context: CallContext) -> Outcome:
        reading = asyncio.to_thread(self._answer, job.arguments["path"])
        result = await within(TIMEOUT, context.cancelled, reading)
        if isinstance(result, Interruption):
            return interrupted(result, TIMEOUT, self._language, effects=False)
        return result

    def _answer(self, asked: str) -> Outcome:
        language = self._language
        try:
            path = self._locate(asked)
            if path is None:
                why = say.PATH_NOT_LISTED(language, path=asked, paths=self._listed)
                return Outcome(Status.REFUSED, why=why)
            if self._is_private(path):
                return Outcome(Status.REFUSED, why=say.PATH_PRIVATE(language, path=asked))
            text = self._read(path)
        except (FileNotFoundError, NotADirectoryError):
            return Outcome(Status.FAILED, why=say.NO_SUCH_FILE(language, path=asked))
        except (OSError, ValueError) as error:
            why = say.UNREADABLE(language, path=asked, cause=cause(error, self._mask))
            return Outcome(Status.FAILED, why=why)
        if text is None:
            return Outcome(Status.FAILED, why=say.NOT_TEXT(language, path=asked))
        return Outcome(Status.OK, text)

    def _locate(self, asked: str) -> Path | None:
        """Both `disk.md` and `runbooks/disk.md` find a file in the allowed folder `runbooks`."""
        roots = [_real(root) for root in self._roots]

        def allowed(path: Path) -> bool:
            return any(map(path.is_relative_to, roots))

        inside = [_real(root / asked) for root in self._roots]
        above = [_real(start / asked) for root in self._roots for start in root.parents]
        for path in (*inside, *above):
            if allowed(path) and os.path.lexists(path):
                return path
        return inside[0] if inside and all(map(allowed, inside)) else None

    def _is_private(self, path: Path) -> bool:
        for private in self._private:
            if path.is_relative_to(_real(private)):
                return True
            # A hard link, a bind mount or a file system that ignores case gives it other names.
            with suppress(OSError):
                if any(map(private.samefile, (path, *path.parents))):
                    return True
        return False

    def _read(self, path: Path) -> str | None:
        kind = path.lstat().st_mode
        if not (stat.S_ISREG(kind) or stat.S_ISDIR(kind)):
            return None  # Merely opening a device or a FIFO can set something off.
        with _opened(path) as descriptor:
            if stat.S_ISDIR(kind):
                return self._list(descriptor)
            size = os.fstat(descriptor).st_size
            with open(descriptor, "rb", closefd=False) as file:
                head = file.read(2 * _EDGE) or b""
            if b"\0" in head[:8192]:
                return None
            if size <= 2 * _EDGE:
                return result_text(head.decode(errors="replace"), self._mask, self._language)
            tail = os.pread(descriptor, _EDGE, size - _EDGE)
        first, last = (clean(end.decode(errors="replace")) for end in (head[:_EDGE], tail))
        ends = Ends.around_gap(first, size - 2 * _EDGE, last, self._mask)
        return ends.fit(MAX_RESULT).text(self._language)

    def _list(self, folder: int) -> str:
        with os.scandir(folder) as entries:
            names = sorted(
                entry.name + "/" * entry.is_dir(follow_symlinks=False)
                for entry in islice(entries, MAX_ENTRIES + 1)
            )
        if len(names) > MAX_ENTRIES:
            names[-1] = say.REST_LEFT_OUT(self._language)
        return result_text("\n".join(names), self._mask, self._language)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises on a loop of links.


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    """Fails if any part of the path has become a link since it was judged."""
    passing = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    steps = [(part, passing) for part in path.parent.parts[1:]]
    steps.append((path.name or ".", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK))
    descriptor = os.open("/", passing)
    try:
        for name, flags in steps:
            above, descriptor = descriptor, os.open(name, flags, dir_fd=descriptor)
            os.close(above)
        yield descriptor
    finally:
        os.close(descriptor)

"""Brings a file from a target to the room: its limits, its masking and what the result says."""

import asyncio
import codecs
import stat
import threading
from collections.abc import Awaitable, Callable
from pathlib import PurePath, PurePosixPath

from mxfleet.concurrency import Interruption, until_cancelled
from mxfleet.core.ports import CallContext
from mxfleet.core.text.mask import WITHHELD, Mask
from mxfleet.core.text.units import file_size
from mxfleet.core.values import pictures
from mxfleet.core.values.messages import File
from mxfleet.core.values.tool_calls import HostResult, Job, Outcome, Status
from mxfleet.core.wording import Language, Sentence
from mxfleet.core.wording import targets as say
from mxfleet.tools.ssh.login import NotConnected
from mxfleet.tools.text import cause, clean
from mxfleet.tools.waiting import interrupted

MAX_SIZE = 16 * 1024 * 1024

_UTF16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# Bytes that text does not use. NUL is not one, because a crash or a rotation leaves many in a log.
_CONTROLS = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])
_FEW_CONTROLS = 16
_masking = threading.Lock()  # Masking takes several times the file's size in memory.


class NotFetched(Exception):
    """The file cannot be sent. The sentence may use `path`, `folder` and these values."""

    def __init__(self, status: Status, sentence: Sentence, **values: str) -> None:
        self.status, self.sentence, self.values = status, sentence, values


def check_place(path: PurePath, folder: PurePath) -> None:
    """Raise `NotFetched` unless the path may be read. Both must have their symlinks resolved."""
    if not path.is_relative_to(folder):
        raise NotFetched(Status.REFUSED, say.OUTSIDE_THE_FOLDER)
    if path.parts[1:2] in (("proc",), ("sys",)):  # These look regular, but a read may never end.
        raise NotFetched(Status.FAILED, say.NOT_A_FILE)


def check_file(mode: int, size: int) -> None:
    """Raise `NotFetched` unless this is a regular file within the limit."""
    if not stat.S_ISREG(mode):
        raise NotFetched(Status.FAILED, say.A_FOLDER if stat.S_ISDIR(mode) else say.NOT_A_FILE)
    if size > MAX_SIZE:
        sizes = {"size": file_size(size), "limit": file_size(MAX_SIZE)}
        raise NotFetched(Status.REFUSED, say.TOO_LARGE, **sizes)


async def fetch(
    job: Job,
    read: Callable[[], Awaitable[bytes]],
    call: CallContext,
    mask: Mask,
    language: Language,
) -> Outcome:
    """Attach the file that `read` returns. The outcome has only its name and size."""
    name = " ".join(mask(clean(PurePosixPath(job.line).name)).split()) or "file"

    async def attach() -> tuple[Status, str]:
        original = await read()
        data, media_type = await asyncio.to_thread(_prepare, original, mask)
        call.attach(File(name, media_type, data))
        sentence = say.FETCHED if data is original else say.FETCHED_AND_MASKED
        return Status.OK, sentence(language, name=name, size=file_size(len(data)))

    call.check()
    path = mask(job.line)
    try:
        result = await until_cancelled(call.cancelled, attach(), timeout=job.timeout)
    except NotConnected as error:
        result = Status.FAILED, error.why
    except NotFetched as error:
        why = error.sentence(language, path=path, folder=job.fetch_from, **error.values)
        result = error.status, why
    except (FileNotFoundError, NotADirectoryError):
        result = Status.FAILED, say.NO_SUCH_FILE(language, path=path)
    except PermissionError:
        result = Status.FAILED, say.NO_PERMISSION(language, path=path)
    except (OSError, ValueError) as error:
        result = Status.FAILED, say.NOT_READ(language, path=path, cause=cause(error, mask))
    if isinstance(result, Interruption):
        stopped = interrupted(result, job.timeout, language, effects=False)
        result = stopped.status, stopped.why
    status, why = result
    if status is Status.REFUSED:
        return Outcome(status, why=why)
    return Outcome(status, hosts=(HostResult(job.hosts[0].name, status, why=why),))


def _prepare(data: bytes, mask: Mask) -> tuple[bytes, str]:
    """Return the bytes to send, which are `data` itself unless masked, and their media type."""
    # Compressed data has 9 % of control bytes.
    controls = len(data) - len(data.translate(None, _CONTROLS))
    is_text = data[:2] in _UTF16 or controls <= max(_FEW_CONTROLS, (len(data) - data.count(0)) / 20)
    if is_text:
        with _masking:
            data = _masked(data, mask)
    other = "text/plain" if is_text and 0 not in data else "application/octet-stream"
    return data, pictures.media_type(data) or other


def _masked(data: bytes, mask: Mask) -> bytes:
    """Mask a text, and keep all its other bytes, valid or not."""
    encoding, errors, end = "utf-8", "surrogateescape", len(data)
    if data[:2] in _UTF16:
        encoding, errors, end = _UTF16[data[:2]], "surrogatepass", end - end % 2
    text = data[:end].decode(encoding, errors)
    masked = mask(text)
    # A colour code, a CRLF or a stray byte inside a secret hides it from the mask.
    if (plain := clean(masked)) != masked and (again := mask(plain)) != plain:
        masked = again
    if masked == text:
        return data
    if masked == WITHHELD:
        raise NotFetched(Status.FAILED, say.NOT_MASKED)
    return masked.encode(encoding, errors) + data[end:]

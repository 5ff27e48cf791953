"""Reads the file of a `fetch` with `sh`, from a host that has no SFTP. The checks are the same.

Each script goes to the standard input of `sh`, so the login shell never reads a path.
"""

import secrets
import shlex
import stat
from pathlib import PurePosixPath

from asyncssh import DEVNULL, SSHClientConnection

from mxfleet.core.values.tool_calls import Status
from mxfleet.core.wording import targets as say
from mxfleet.tools.ssh.fetch import NotFetched, check_file, check_place

_MAX_TEXT = 65_536  # Bytes, for what a login prints and for any answer but the file.
_KINDS = {b"folder": stat.S_IFDIR, b"other": stat.S_IFIFO}
# `readlink` does not say why it failed, so `ls` is asked. 127 means that there is no `readlink`.
_RESOLVE = "readlink -f {0} || {{ [ $? != 127 ] && echo why: $(LC_ALL=C ls -d {0} 2>&1); }}"
_INSPECT = (
    "if [ -d {0} ]; then echo folder; elif [ ! -e {0} ]; then echo missing; "
    "elif [ ! -f {0} ]; then echo other; elif [ ! -r {0} ]; then echo denied; else wc -c <{0}; fi"
)


async def read_with_shell(connection: SSHClientConnection, folder: str, path: str) -> bytes:
    """Return the file's bytes. Raises `NotFetched` or `OSError`."""
    inside, real = await _resolve(connection, folder), await _resolve(connection, path)
    check_place(real, inside)
    quoted = shlex.quote(str(real))
    found = (await _run(connection, _INSPECT.format(quoted))).strip()
    if found in (b"missing", b"denied"):
        raise FileNotFoundError if found == b"missing" else PermissionError
    size = 0 if found in _KINDS else int(found)
    check_file(_KINDS.get(found, stat.S_IFREG), size)
    data = await _run(connection, f"head -c {size} <{quoted}", size) if size else b""
    check_place(await _resolve(connection, str(real)), inside)
    return data


async def _resolve(connection: SSHClientConnection, path: str) -> PurePosixPath:
    quoted = shlex.quote(path if path.startswith("/") else f"./{path}")
    script = _RESOLVE.format(quoted)
    answer = (await _run(connection, script)).decode(errors="surrogateescape")
    if not answer.startswith("/"):
        raise PermissionError if answer.endswith("Permission denied\n") else FileNotFoundError
    return PurePosixPath(answer.removesuffix("\n"))


async def _run(connection: SSHClientConnection, script: str, size: int = 0) -> bytes:
    """Return what the script prints, which marks tell apart from a profile or a forced command."""
    if "\0" in script:
        raise FileNotFoundError
    mark = secrets.token_hex(16)
    marked = f"printf {mark}; {{ {script}; }} && printf {mark}\n".encode(errors="surrogateescape")
    process = await connection.create_process(
        "sh", input=marked, stderr=DEVNULL, encoding=None, request_pty=False
    )
    printed = bytearray()
    try:
        while len(printed) <= size + _MAX_TEXT and (data := await process.stdout.read(2**18)):
            printed += data
    finally:
        process.close()
    parts = bytes(printed).split(mark.encode())
    if len(parts) != 3:
        raise NotFetched(Status.FAILED, say.NO_SFTP_OR_SHELL)
    return parts[1]

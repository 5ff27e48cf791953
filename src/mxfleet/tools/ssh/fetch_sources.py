"""Reads the file of a `fetch`, over SSH or from this machine's disk.

A file is checked before it is opened, because opening a FIFO or a device can block or have effects,
and again once it is open. Only the bytes that it has by then are read, since a log keeps growing.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path, PurePosixPath

import asyncssh
from asyncssh import SFTPClient, SSHClientConnection

from mxfleet.concurrency import in_daemon_thread
from mxfleet.core.values.settings import Target
from mxfleet.core.values.tool_calls import Job, Status
from mxfleet.core.wording import targets as say
from mxfleet.core.wording.tools import PATH_PRIVATE
from mxfleet.tools.paths import is_private, open_without_symlinks, real_path
from mxfleet.tools.ssh.connections import STALE_AFTER, Connections
from mxfleet.tools.ssh.fetch import MAX_SIZE, NotFetched, check_file, check_place
from mxfleet.tools.ssh.fetch_shell import read_with_shell
from mxfleet.tools.ssh.login import CONNECT_TIMEOUT
from mxfleet.tools.text import cause


async def from_disk(target: Target, job: Job, private: Sequence[Path]) -> bytes:
    """Read a local target's file. It may be `private` only if the job's folder itself is."""

    def read() -> bytes:
        home = Path(dict(target.env).get("HOME") or Path.home())
        folder, path = (real_path("/" / home / _from_home(p)) for p in (job.fetch_from, job.line))
        check_place(path, folder)
        if is_private(path, [each for each in private if not is_private(folder, [each])]):
            raise NotFetched(Status.REFUSED, PATH_PRIVATE)
        found = path.lstat()
        check_file(found.st_mode, found.st_size)
        with open_without_symlinks(path) as descriptor:
            found = os.fstat(descriptor)
            check_file(found.st_mode, found.st_size)
            with open(descriptor, "rb", closefd=False) as file:
                return file.read(found.st_size)

    return await in_daemon_thread(read)  # A network file system may hang for good.


async def over_ssh(target: Target, job: Job, connections: Connections) -> bytes:
    """Read an SSH target's file, over SFTP if it has that. Errors become the matching `OSError`."""
    folder, path = _from_home(job.fetch_from), _from_home(job.line)
    try:
        async with _session(target, connections) as (connection, sftp):
            if sftp:
                return await _read_with_sftp(sftp, folder, path)
            return await read_with_shell(connection, folder, path)
    except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath):
        raise FileNotFoundError from None
    except asyncssh.SFTPPermissionDenied:
        raise PermissionError from None
    except asyncssh.Error as error:
        raise OSError(error.reason) from None


async def _read_with_sftp(sftp: SFTPClient, folder: str, path: str) -> bytes:
    inside, path = PurePosixPath(await sftp.realpath(folder)), await sftp.realpath(path)
    check_place(PurePosixPath(path), inside)
    found = await sftp.lstat(path)
    check_file(found.permissions or 0, found.size or 0)
    file = await sftp.open(path, "rb")  # The end of the session closes it.
    found = await file.stat()
    check_file(found.permissions or 0, found.size or 0)
    # SFTP cannot open a path without following symlinks, so look for one that is new.
    check_place(PurePosixPath(await sftp.realpath(path)), inside)
    size = MAX_SIZE + 1 if found.size is None else found.size
    data: bytes = await file.read(size) if size else b""
    check_file(found.permissions or 0, len(data))
    return data


@asynccontextmanager
async def _session(
    target: Target, connections: Connections
) -> AsyncIterator[tuple[SSHClientConnection, SFTPClient | None]]:
    """Yield a connection that is neither stale nor full, with an SFTP session if it has those."""
    while True:
        with connections.borrow(target.name) as (link, fresh):
            connection, sftp = await link.connection(), None
            try:
                try:
                    sftp = await _start_sftp(connection, CONNECT_TIMEOUT if fresh else STALE_AFTER)
                except (asyncssh.Error, OSError, EOFError) as error:
                    link.retire()
                    if not fresh:
                        continue
                    why = cause(error, connections.mask)
                    raise NotFetched(Status.FAILED, say.NO_SFTP, cause=why) from None
                yield connection, sftp
                return
            except asyncio.CancelledError:
                link.retire()  # The server may be stuck, and would keep the channel.
                raise
            finally:
                if sftp:
                    with suppress(OSError):
                        sftp.exit()


async def _start_sftp(connection: SSHClientConnection, timeout: float) -> SFTPClient | None:
    try:
        async with asyncio.timeout(timeout):
            return await connection.start_sftp_client(path_errors="surrogateescape")
    except asyncssh.ChannelOpenError as error:
        if error.code != asyncssh.OPEN_REQUEST_SESSION_FAILED:
            raise
        return None


def _from_home(path: str) -> str:
    """Turn `~/x` into a relative path, which starts at the login's home."""
    return f".{path[1:]}" if path.partition("/")[0] == "~" else path

"""The two transports to an MCP server: streamable HTTP and stdio.

The SDK's own stdio transport is not used. It passes our environment variables to the server,
forwards its stderr unmasked, accepts lines of any length, and leaves its child processes running.
"""

import asyncio
import os
import shutil
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import anyio
import httpx2
import structlog
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client._transport import TransportStreams
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from mxfleet import net
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.settings import McpServer
from mxfleet.tools.log_limit import MAX_LINE, MAX_MASKED, LogLimit
from mxfleet.tools.text import clean

log = structlog.get_logger()

MAX_MESSAGE = 16 * 1024 * 1024
_GRACE = 0.5  # Seconds to wait for an exit after closing stdin, and again after SIGTERM.
_FIXES = {
    **dict.fromkeys((401, 403), "; check its token"),
    **dict.fromkeys((404, 405), "; check that its url is a streamable HTTP endpoint"),
}

_ToClient = MemoryObjectSendStream[SessionMessage | Exception]
_FromClient = MemoryObjectReceiveStream[SessionMessage]


@dataclass
class LastError:
    """The last error that a transport saw. The SDK's own errors omit this detail."""

    why: str = ""


@asynccontextmanager
async def over_http(server: McpServer, problem: LastError) -> AsyncIterator[TransportStreams]:
    """Open streams to a server's streamable HTTP endpoint."""

    async def begin(request: httpx2.Request) -> None:
        if request.method == "POST":
            problem.why = ""

    async def inspect(response: httpx2.Response) -> None:
        code = response.status_code
        # With a 400, the server sends its own explanation.
        if code >= 300 and code != 400 and response.request.method == "POST":
            problem.why = f"it answers HTTP {code}{_FIXES.get(code, '')}"
        if code in (401, 403):
            log.warning("an MCP server denies access; check its token", server=server.name)
        elif code in (502, 504) and response.request.method == "POST":
            # The SDK would report this as the server's answer, although only a proxy answered.
            raise httpx2.ReadError(f"HTTP {code}", request=response.request)

    # Creating a client reads the certificate store, which blocks.
    client = await asyncio.to_thread(
        net.httpx_client,
        headers={"Authorization": f"Bearer {server.token}"} if server.token else {},
        timeout=httpx2.Timeout(10, read=None),
        event_hooks={"request": [begin], "response": [inspect]},
    )
    transport = streamable_http_client(
        server.url,
        http_client=client,
        max_sse_event_size=MAX_MESSAGE,
        keep_open_on_network_error=True,
    )
    async with client, transport as streams:
        yield streams


@asynccontextmanager
async def over_stdio(
    server: McpServer, mask: Mask, on_end: Callable[[], None], problem: LastError
) -> AsyncIterator[TransportStreams]:
    """Start the server as a child process and open streams to it. Closing them stops it."""
    program, *arguments = server.command
    if "/" not in program:
        program = shutil.which(program, path=server.env.get("PATH")) or program
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            program,
            *arguments,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=dict(server.env),
            cwd=server.folder,
            start_new_session=True,
            limit=MAX_MESSAGE,
        )
    except OSError as error:
        problem.why = f"cannot start {program}: {error.strerror}"
        raise
    assert process.stdin and process.stdout and process.stderr
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
    pumps = [
        asyncio.create_task(_read(process.stdout, to_client, server.name)),
        asyncio.create_task(_write(from_client, process.stdin)),
        asyncio.create_task(_log(process.stderr, server.name, mask)),
    ]
    pumps[0].add_done_callback(lambda _: on_end())
    try:
        with incoming, outgoing:
            yield incoming, outgoing
    finally:
        try:
            # Whether it exited by itself.
            ended = process.stdout.at_eof() or process.stdin.is_closing()
            process.stdin.close()
            await _wait(process)
            if ended and (status := process.returncode) is not None:
                how = f"exited with status {status}" if status >= 0 else f"got signal {-status}"
                problem.why = f"its program {how}"
            _signal_group(process, signal.SIGTERM)
            await _wait(process)
        finally:
            _signal_group(process, signal.SIGKILL)
            await _wait(process)
            for pump in pumps:
                pump.cancel()
            await asyncio.gather(*pumps, return_exceptions=True)


async def _wait(process: asyncio.subprocess.Process) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), _GRACE)


def _signal_group(process: asyncio.subprocess.Process, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


async def _read(stdout: asyncio.StreamReader, client: _ToClient, name: str) -> None:
    with client:
        try:
            async for line in stdout:
                text = line.decode(errors="replace")
                try:
                    message = jsonrpc_message_adapter.validate_json(text, by_name=False)
                except ValueError:
                    # Servers print banners. Many of them must not block the event loop.
                    await asyncio.sleep(0)
                else:
                    await client.send(SessionMessage(message))
        except ValueError:
            log.warning("an MCP server sent too long a message", server=name, limit=MAX_MESSAGE)


async def _write(client: _FromClient, stdin: asyncio.StreamWriter) -> None:
    with client:
        async for each in client:
            line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            stdin.write(f"{line}\n".encode())
            await stdin.drain()


async def _log(stderr: asyncio.StreamReader, name: str, mask: Mask) -> None:
    """Log a server's stderr. Lines over the limit are still read, so the server never blocks."""
    limit, rest = LogLimit(f"MCP server {name}"), b""

    def write(lines: list[bytes]) -> None:
        for line in lines[: limit.admit(len(lines))]:
            if text := mask(clean(line[:MAX_MASKED].decode(errors="replace"))).strip():
                log.info("an MCP server wrote", server=name, text=text[:MAX_LINE])

    try:
        while chunk := await stderr.read(MAX_MASKED):
            *lines, rest = (rest[:MAX_MASKED] + chunk).split(b"\n")
            write(lines)
            await asyncio.sleep(0)
        write([rest] if rest else [])
    finally:
        limit.report()

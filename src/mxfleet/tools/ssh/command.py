"""Runs a command line on one host. Once it has been sent, it is never sent again."""

import asyncio
from contextlib import ExitStack, suppress

import asyncssh
from asyncssh import SSHClientChannel, SSHClientConnection

from mxfleet.concurrency import Interruption, until_cancelled, wait_for
from mxfleet.core.ports import CallContext
from mxfleet.core.values.tool_calls import HostResult, Job, Status
from mxfleet.core.wording import tools as say
from mxfleet.tools.ssh.connections import Connections, Link
from mxfleet.tools.ssh.login import NotConnected, address
from mxfleet.tools.ssh.output import Output
from mxfleet.tools.text import cause, clean

STALE_AFTER = 5  # A reused connection is dropped if it opens no channel within this time.
TERM_GRACE = 1.5  # Seconds that a command gets to exit after SIGTERM.
QUIET_SECONDS = 2  # After the exit, output that pauses this long counts as finished.
TRICKLE_BYTES = 8192  # Fewer bytes than this in that time come from a daemon, not from a backlog.
MAX_BACKLOG = 8 * 1024 * 1024  # More than sshd and its pipes can hold when a command exits.


class _Session(asyncssh.SSHClientSession[bytes]):
    def __init__(self, output: Output) -> None:
        self._output = output
        # asyncssh sends the command in the same step of the loop in which this is set.
        self.channel: SSHClientChannel[bytes] | None = None
        self.closed = asyncio.Event()
        self.ended = asyncio.Event()  # The command has exited, or the channel has closed.
        self.detached = False  # The result has been reported, and further output is dropped.
        self.exit_code: int | None = None
        self.signal = ""

    def connection_made(self, chan: SSHClientChannel[bytes]) -> None:
        self.channel = chan

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        if not self.detached:
            self._output.add(data, stderr=datatype is not None)

    def exit_status_received(self, status: int) -> None:
        self.exit_code = status
        self.ended.set()

    def exit_signal_received(self, signal: str, core_dumped: bool, msg: str, lang: str) -> None:
        self.signal = clean(signal)[:20]
        self.ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()
        self.ended.set()

    async def drain(self) -> None:
        """Wait for the exit and the last output, but not for a daemon that keeps the output open.

        sshd reports the exit immediately, before output that it has not sent yet.
        """
        await self.ended.wait()
        at_exit, trickles = self._output.received, 0
        while not self.closed.is_set():
            before = self._output.received
            await wait_for(self.closed, QUIET_SECONDS)
            new = self._output.received - before
            trickles += new < TRICKLE_BYTES
            if not new or trickles > 1 or self._output.received - at_exit > MAX_BACKLOG:
                self.detached = not self.closed.is_set()
                return


class Command:
    """One run of a command line on one host."""

    def __init__(
        self, host: str, job: Job, output: Output, connections: Connections, call: CallContext
    ) -> None:
        self._host, self._job, self._connections, self._call = host, job, connections, call
        self._mask, self._language = connections.mask, connections.language
        self._session = _Session(output)
        self._link: Link | None = None

    async def run(self) -> HostResult:
        """Run the command until it exits, times out or is cancelled.

        The caller adds the output and the duration to the result.
        """
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self._job.timeout
        with ExitStack() as held:
            try:
                running, cancelled = self._run(held), self._call.cancelled
                result = await until_cancelled(cancelled, running, timeout=self._job.timeout)
                if isinstance(result, Interruption):
                    return await self._stop(result, address(self._connections.targets[self._host]))
                return result
            finally:
                held.callback(self._release)
                if self._session.detached:
                    # A daemon that prints as it starts would die of SIGPIPE if this closed now.
                    loop.call_at(deadline, held.pop_all().close)

    async def _run(self, held: ExitStack) -> HostResult:
        session = self._session
        while session.channel is None:
            held.close()
            self._link, fresh = held.enter_context(self._connections.borrow(self._host))
            try:
                await self._start(await self._link.connection(), None if fresh else STALE_AFTER)
            except NotConnected as error:
                return self._result(Status.FAILED, error.why)
            except (asyncssh.Error, OSError) as error:
                # With no channel, the connection was stale or had reached the host's limit.
                self._link.retire()
                if not session.closed.is_set() and (fresh or session.channel):
                    why = say.NO_SESSION(self._language, cause=cause(error, self._mask))
                    return self._result(Status.FAILED, why)
        await session.drain()
        if session.exit_code is not None:
            return self._exited(session.exit_code)
        if session.signal:
            return self._result(Status.FAILED, say.KILLED(self._language, signal=session.signal))
        return self._result(Status.UNKNOWN, say.COMMAND_LOST(self._language))

    async def _start(self, connection: SSHClientConnection, timeout: float | None) -> None:
        async with asyncio.timeout(timeout) as limit:

            def opened() -> _Session:
                self._call.check()  # The process may have been frozen while it connected.
                limit.reschedule(None)
                return self._session

            channel, _ = await connection.create_session(
                opened, self._job.line, encoding=None, request_pty=False
            )
        with suppress(OSError):  # A quick command has closed the channel already.
            channel.write_eof()

    async def _stop(self, how: Interruption, where: str) -> HostResult:
        session, language = self._session, self._language
        status = Status.CANCELLED if how is Interruption.CANCEL else Status.TIMED_OUT
        if session.channel is None:
            why = say.NOT_STARTED if how is Interruption.CANCEL else say.HOST_TIMED_OUT
            return self._result(status, why(language, address=where))
        if session.exit_code is not None:
            # The command has exited, but a background process keeps its output open.
            return self._exited(session.exit_code)
        with suppress(OSError):
            session.channel.send_signal("TERM")
            await wait_for(session.closed, TERM_GRACE)
        ended = session.signal or session.exit_code is not None
        then = (say.SIGNALLED_AND_ENDED if ended else say.SIGNALLED_BUT_NOT_ENDED)(language)
        if how is Interruption.TIMEOUT:
            then = say.RAN_TOO_LONG(language, seconds=self._job.timeout, then=then)
        return self._result(status, then)

    def _release(self) -> None:
        if self._link and not self._session.closed.is_set():
            # sshd counts a command that is still running against the connection's channel limit.
            self._link.retire()
            if self._session.channel:
                self._session.channel.abort()

    def _exited(self, code: int) -> HostResult:
        return HostResult(self._host, Status.FAILED if code else Status.OK, code)

    def _result(self, status: Status, why: str) -> HostResult:
        return HostResult(self._host, status, why=why)

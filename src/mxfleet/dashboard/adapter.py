"""The dashboard's only contact with the world. Whatever goes wrong there becomes a message."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from mxfleet.config import ConfigError, Fleet, load_fleet
from mxfleet.dashboard.model import LOGGED, Done, Logged, Message, Order, Ticked, Troubled
from mxfleet.dashboard.orders import carry_out
from mxfleet.dashboard.snapshot import Lookout
from mxfleet.fleet.admin.errors import ControlError
from mxfleet.fleet.assembly import roster
from mxfleet.fleet.process import logfile
from mxfleet.store.database import StoreError, open_database

T = TypeVar("T")

READING_TIME = 20.0


class Adapter:
    def __init__(self, folder: Path, send: Callable[[Message], None], beat: float) -> None:
        self._folder, self._send, self._beat = folder, send, beat
        self._lookout: Lookout | None = None
        self._due = asyncio.Event()  # Set to look again before the beat.

    async def watch(self) -> None:
        """Three tasks, so that a database or a plugin that hangs holds up nothing else."""
        await asyncio.gather(self._tick(), self._watch_configs(), self._watch_store())

    async def carry_out(self, order: Order) -> None:
        try:
            last = self._lookout.fleet if self._lookout else None
            done = await carry_out(order, self._folder, last, self._read)
            self._send(replace(done, text=self._masked(done.text)))
        except Exception as error:
            self._send(Done(order, self._why(error), failed=True))
        self._due.set()

    async def follow(self, agent_id: str) -> None:
        while True:
            batches, afresh = logfile.follow(self._folder / "data", agent_id, LOGGED), True
            try:
                while True:
                    lines = await _aside(batches.__next__)
                    if lines or afresh:
                        self._send(Logged(agent_id, list(map(self._masked, lines)), afresh))
                    afresh = False
                    await asyncio.sleep(self._beat / 2)
            except OSError as error:
                self._send(Troubled("log", self._why(error)))
            await asyncio.sleep(self._beat)

    async def _tick(self) -> None:
        while True:
            self._send(Ticked(time.time()))
            await asyncio.sleep(self._beat)

    async def _watch_configs(self) -> None:
        """Reading them runs every plugin.py, so it waits for a change."""
        last = None
        while True:
            if (stamps := await _aside(lambda: _stamps(self._folder))) != last:
                last = stamps
                with suppress(Exception):  # It has been reported.
                    await self._read()
            await asyncio.sleep(2 * self._beat)

    async def _read(self) -> Fleet:
        try:
            async with asyncio.timeout(READING_TIME):
                new = await _aside(lambda: load_fleet(self._folder))
        except Exception as error:
            hangs = f"it took over {READING_TIME:.0f} s to read; look for a plugin.py that hangs"
            why = hangs if isinstance(error, TimeoutError) else self._why(error)
            self._send(Troubled("config", why))
            raise ControlError(why) from None
        kept = roster.updated(self._lookout.fleet, new) if self._lookout else new
        self._lookout = Lookout(replace(kept, postgres=new.postgres))
        self._send(Troubled("config", ""))
        self._due.set()
        return new

    async def _watch_store(self) -> None:
        while True:
            try:
                if self._lookout:
                    await self._look(self._lookout.fleet)
            except Exception as error:
                self._send(Troubled("database", self._why(error)))
                await self._rest()  # Connecting anew costs more than looking.
            await self._rest()

    async def _look(self, fleet: Fleet) -> None:
        """A server's connection is kept. A file is let go, since a restore may replace it."""
        async with open_database(fleet.data, fleet.postgres) as database:
            while self._lookout and self._lookout.fleet.postgres == fleet.postgres:
                self._send(await self._lookout.look(database))
                if not database.shared:
                    return
                await self._rest()

    async def _rest(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._beat):
                await self._due.wait()
        self._due.clear()

    def _masked(self, text: str) -> str:
        return self._lookout.mask(text) if self._lookout else text

    def _why(self, error: Exception) -> str:
        if isinstance(error, ControlError | ConfigError | StoreError):
            return self._masked(str(error))
        if isinstance(error, OSError) and error.filename:
            return f"cannot use {error.filename} ({error.strerror}); check its owner and mode"
        # Before the first reading no secret is known, and the error's text could hold one.
        said = f": {self._masked(str(error))}" if self._lookout else ""
        return f"unexpected {type(error).__name__}{said}"


def _stamps(folder: Path) -> dict[Path, int]:
    stamps = {}
    with suppress(OSError):
        for path in [folder / ".env", *folder.glob("fleet.y*ml"), *folder.glob("agents/*/*.*")]:
            with suppress(OSError):
                stamps[path] = path.stat().st_ctime_ns
    return stamps


async def _aside(work: Callable[[], T]) -> T:
    """As `asyncio.to_thread`, except that quitting does not wait for the thread."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)

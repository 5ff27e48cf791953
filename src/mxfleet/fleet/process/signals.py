"""The launcher's signals. Their handlers do not depend on the event loop, which may be blocked.

The journal makes it safe to exit at any point.
"""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from mxfleet.fleet.process import signal_watchdog


class Signals:
    """Installs the signal handlers. Create only one, on the main thread.

    Until `attach` is called, a stop signal ends the process at once.
    """

    def __init__(self, folder: Path) -> None:
        """`folder` is the fleet's folder, which is searched for plugins."""
        for number in (*signal_watchdog.STOP_SIGNALS, signal_watchdog.EXIT_SIGNAL):
            signal.signal(number, lambda *_: os._exit(0))
        # The configs are about to be read anyway.
        signal.signal(signal.SIGHUP, lambda *_: None)
        self._folder = folder
        self._watchdog: subprocess.Popen[bytes] | None = None
        # Each signal's number goes into one of these pipes: the first wakes the loop, and the
        # second goes to the watchdog, which copies it into the first.
        self._wakes_loop, self._to_loop = os.pipe()
        self._wakeup = self._to_loop
        self._set_wakeup()
        # A signal to a plugin's forked child must not reach the watchdog.
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
        self.guard_plugins()

    def guard_plugins(self) -> None:
        """Start the watchdog if the fleet has a plugin. Call this before the configs are read.

        Only a plugin can keep Python's own handlers from running, so other fleets need no watchdog.
        """
        if self._watchdog or not any(self._folder.glob("agents/*/plugin.py")):
            return
        # Our copy of the reading end stays open, so that a write never hits a broken pipe.
        reading, self._wakeup = os.pipe()
        self._set_wakeup()
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", signal_watchdog.__file__, str(os.getpid())],
            stdin=reading,
            stdout=self._to_loop,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def attach(self) -> asyncio.Event:
        """Call this in the running loop. From now on, a stop signal sets the event."""
        loop, stop = asyncio.get_running_loop(), asyncio.Event()

        def stopping(*_: object) -> None:
            last_resort = threading.Timer(signal_watchdog.EXIT_AFTER, os._exit, [0])
            last_resort.daemon = True
            last_resort.start()
            if not loop.is_closed():
                loop.call_soon_threadsafe(stop.set)

        self._set_wakeup()  # uvloop has put its own descriptor there.
        # Handlers run only once the loop leaves its poll.
        loop.add_reader(self._wakes_loop, os.read, self._wakes_loop, 512)
        for number in signal_watchdog.STOP_SIGNALS:
            signal.signal(number, stopping)
        return stop

    def on(self, number: int, callback: Callable[[], object]) -> None:
        """Run `callback` in the running loop at each such signal."""
        loop = asyncio.get_running_loop()

        def handle(*_: object) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(callback)

        signal.signal(number, handle)

    def _set_wakeup(self) -> None:
        os.set_blocking(self._wakeup, False)
        signal.set_wakeup_fd(self._wakeup, warn_on_full_buffer=False)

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

from mxfleet.fleet.process import signal_watchdog


class Signals:
    """Installs the signal handlers. Create only one, on the main thread.

    Until `attach` is called, a stop signal ends the process at once.
    """

    def __init__(self) -> None:
        for number in (*signal_watchdog.STOP_SIGNALS, signal_watchdog.EXIT_SIGNAL):
            signal.signal(number, lambda *_: os._exit(0))
        # The configs are about to be read anyway.
        signal.signal(signal.SIGHUP, lambda *_: None)
        # Our copy of the reading end stays open, so that a write never hits a broken pipe.
        reading, self._wakeup = os.pipe()
        self._echo, echoing = os.pipe()
        os.set_blocking(self._wakeup, False)
        self._notify_watchdog()
        # A signal to a plugin's forked child must not reach the watchdog.
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", signal_watchdog.__file__, str(os.getpid())],
            stdin=reading,
            stdout=echoing,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(echoing)

    def attach(self) -> asyncio.Event:
        """Call this in the running loop. From now on, a stop signal sets the event."""
        loop, stop = asyncio.get_running_loop(), asyncio.Event()

        def drain_echo() -> None:
            if not os.read(self._echo, 512):
                loop.remove_reader(self._echo)

        def stopping() -> None:
            stop.set()
            # In case someone has killed the watchdog.
            last_resort = threading.Timer(signal_watchdog.KILL_AFTER, os._exit, [0])
            last_resort.daemon = True
            last_resort.start()

        self._notify_watchdog()  # uvloop has put its own descriptor there.
        loop.add_reader(self._echo, drain_echo)  # Handlers run only once the loop leaves its poll.
        for number in signal_watchdog.STOP_SIGNALS:
            self.on(number, stopping)
        return stop

    def on(self, number: int, callback: Callable[[], object]) -> None:
        """Run `callback` in the running loop at each such signal."""
        loop = asyncio.get_running_loop()

        def handle(*_: object) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(callback)

        signal.signal(number, handle)

    def _notify_watchdog(self) -> None:
        signal.set_wakeup_fd(self._wakeup, warn_on_full_buffer=False)

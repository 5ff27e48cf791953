"""A small process that ends the launcher if it has not stopped soon after SIGTERM or SIGINT.

No thread could do this, since C code may hold the GIL. Python's own signal handler, which needs
no GIL, writes each signal's number to this program's stdin. It is run as a script, and imports
only the standard library.
"""

import os
import select
import signal
import sys
import time

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
EXIT_SIGNAL = signal.SIGUSR2  # Asks the launcher to exit at once, with status 0.
EXIT_AFTER = 4.2
KILL_AFTER = 4.6


def watch(launcher: int) -> None:
    """Runs until the launcher is gone. Signals are echoed to stdout, to wake its event loop."""
    for number in (*STOP_SIGNALS, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # A service manager may signal every process.
    os.set_blocking(1, False)
    due: list[tuple[float, int]] = []
    while True:
        timeout = max(due[0][0] - time.monotonic(), 0) if due else None
        if select.select([0], [], [], timeout)[0]:
            if not (numbers := os.read(0, 512)):
                return
            if not due and any(number in numbers for number in STOP_SIGNALS):
                now = time.monotonic()
                due = [(now + EXIT_AFTER, EXIT_SIGNAL), (now + KILL_AFTER, signal.SIGKILL)]
            if select.select([], [1], [], 0)[1]:
                os.write(1, numbers)
        elif os.getppid() == launcher:
            os.kill(launcher, due.pop(0)[1])
        else:
            return


if __name__ == "__main__":
    watch(int(sys.argv[1]))

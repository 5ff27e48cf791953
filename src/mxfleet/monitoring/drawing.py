"""Draws charts in child processes, so that matplotlib can neither block nor bloat the launcher."""

import asyncio
import os
import resource
from contextlib import suppress
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from weakref import WeakKeyDictionary

from mxfleet.child import ChildFailed, in_child
from mxfleet.core.values.graph import Chart, Picture

TIMEOUT = 60  # Enough for a first run, in which Python may have to compile matplotlib.
MAX_MEMORY = 2**30  # Bytes of address space.
AT_ONCE = 2

_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


def installed() -> bool:
    """Whether the `graphs` extra is installed. This does not import it."""
    return find_spec("matplotlib") is not None


async def draw(chart: Chart) -> Picture:
    """Draw the chart once a slot is free. Raises `TimeoutError` or `ChildFailed`."""
    async with _slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(AT_ONCE)):
        try:
            folder = TemporaryDirectory(prefix="mxfleet-graph-", ignore_cleanup_errors=True)
        except OSError as error:
            raise ChildFailed(str(error)) from error
        with folder:
            return await in_child(TIMEOUT, _in_child, chart, folder.name, MAX_MEMORY)


def _in_child(chart: Chart, folder: str, memory: int) -> Picture:
    """Limit this process, then draw with only matplotlib's own fonts and settings.

    Listing those few fonts is quick, so no cache has to be kept, shared or writable.
    """
    os.chdir(folder)
    os.environ.update(MPLCONFIGDIR=folder, MPL_IGNORE_SYSTEM_FONTS="1", OPENBLAS_NUM_THREADS="1")
    with suppress(ValueError, OSError):  # The limit is already lower, or this is macOS.
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    from mxfleet.monitoring.plot import plot

    return plot(chart)

"""Runs the demo and handles signals. When it ends, its processes and its folder are removed."""

import asyncio
import signal
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import structlog

from mxfleet.demo import DemoError
from mxfleet.demo.model import ModelChoice
from mxfleet.demo.synapse import Synapse, SynapseError


async def run_demo(model: ModelChoice | None) -> int:
    """Run the demo and return its exit status. Raises `DemoError` if it cannot continue."""
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())  # Discard log lines.
    demo = asyncio.create_task(_run(model))
    caught: list[int] = []

    def stop(number: int) -> None:
        if not caught:  # A second signal must not interrupt the cleanup.
            caught.append(number)
            demo.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        asyncio.get_running_loop().add_signal_handler(number, stop, number)
    try:
        await demo
    except* (DemoError, SynapseError) as errors:
        raise DemoError(str(errors.exceptions[0])) from None
    except* BrokenPipeError:
        caught.append(signal.SIGPIPE)
    except* (asyncio.CancelledError, OSError) as errors:
        if not caught:  # After a signal, the error only means that the terminal has closed.
            raise DemoError(f"The demo cannot continue: {errors.exceptions[0]}") from None
    return 128 + caught[0] if caught else 0


async def _run(model: ModelChoice | None) -> None:
    with tempfile.TemporaryDirectory(prefix="mxfleet-demo-") as name:
        folder = Path(name)
        print("Starting a homeserver (Synapse) on 127.0.0.1.", file=sys.stderr, flush=True)
        # On a first run, Synapse and the chat each take seconds to compile, so do both at once.
        loop = asyncio.get_running_loop()
        loading = loop.run_in_executor(None, import_module, "mxfleet.demo.chat")
        async with Synapse(folder / "synapse") as synapse:
            print("Starting four SSH servers and three agents.", file=sys.stderr, flush=True)
            await loading
            from mxfleet.demo.chat import chat

            await chat(folder, synapse, model)

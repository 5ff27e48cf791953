"""Sets up logging: lines of `key=value` pairs, without secrets or control characters."""

import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import structlog
from structlog.stdlib import ProcessorFormatter
from structlog.typing import EventDict

from mxfleet.core.regex import patterns
from mxfleet.core.text.command_parser import visible
from mxfleet.fleet.process import logfile
from mxfleet.fleet.process.regex_budget import RegexBudget

_logfmt = structlog.processors.LogfmtRenderer(bool_as_flag=False)


@dataclass
class Output:
    """Where log lines go and how they are masked.

    A launcher changes this as it starts and reloads.
    """

    mask: Callable[[str], str]
    stderr: bool = True
    data: Path | None = None  # The folder whose log file is written too.
    # The time and text of each agent's last warning or error.
    last_warnings: dict[str, tuple[float, str]] = field(default_factory=dict)


class _Handler(logging.Handler):
    def __init__(self, output: Output) -> None:
        super().__init__()
        self._output = output

    def emit(self, record: logging.LogRecord) -> None:
        try:
            entry = self.format(record)
        except Exception:
            entry = f"level=error event=unprintable source={record.module}:{record.lineno}"
        # A full disk or a closed terminal must not fail whatever was being logged.
        if self._output.data:
            with suppress(OSError):
                logfile.append(self._output.data, entry)
        if self._output.stderr:
            with suppress(OSError, ValueError):
                print(entry, file=sys.stderr, flush=True)


def configure(level: str, mask: Callable[[str], str]) -> Output:
    """Set up logging at `level`.

    Libraries log only warnings and errors, because at lower levels they print keys and message
    bodies.
    """
    output = Output(mask)
    patterns.install(RegexBudget())  # It logs slow patterns, so it is installed with the log.

    def render(logger: object, method: str, event: EventDict) -> str:
        failure, stack, mask = event.pop("exc_info", None), event.pop("stack", ""), output.mask
        now = datetime.now(UTC)
        time = now.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        first = {name: event.pop(name) for name in ("level", "agent", "event") if name in event}
        pairs = {"time": time} | first | dict(event)
        shown = {key: visible(mask(str(value))) for key, value in pairs.items()}
        if "agent" in shown and shown["level"] in ("warning", "error"):
            words = (shown.get(key) for key in ("event", "why", "cause"))
            output.last_warnings[shown["agent"]] = now.timestamp(), ": ".join(filter(None, words))
        trace = mask("".join([stack, *_trace(failure)])).splitlines()
        return "\n    ".join([_logfmt(None, method, shown), *map(visible, trace)])

    common = [structlog.contextvars.merge_contextvars, structlog.stdlib.add_log_level]
    structlog.configure(
        processors=[*common, ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("mxfleet"),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = _Handler(output)
    pre_chain = [*common, structlog.stdlib.add_logger_name]
    processors = ProcessorFormatter.remove_processors_meta, render
    handler.setFormatter(ProcessorFormatter(foreign_pre_chain=pre_chain, processors=processors))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("mxfleet").setLevel(logging.DEBUG)
    logging.captureWarnings(capture=True)
    return output


def detach(output: Output, last_message: bytes) -> None:
    """Send a last message to the parent process and detach from it."""
    with suppress(OSError):  # The parent may have exited already.
        os.write(2, last_message)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(nowhere, descriptor)
    os.close(nowhere)
    output.stderr = False


def _trace(failure: object) -> Iterator[str]:
    error = sys.exception() if failure is True else failure
    error = error[1] if isinstance(error, tuple) else error
    if isinstance(error, BaseException):
        yield from traceback.format_exception(error)

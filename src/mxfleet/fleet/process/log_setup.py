"""Log lines of `key=value` pairs, free of secrets and of control characters."""

import io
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
from structlog.typing import EventDict

from mxfleet.core.regex import patterns
from mxfleet.core.text.command_parser import visible
from mxfleet.fleet.process import logfile
from mxfleet.fleet.process.regex_budget import RegexBudget

_logfmt = structlog.processors.LogfmtRenderer(bool_as_flag=False)


@dataclass
class Output:
    """A launcher changes these as it starts and reloads."""

    mask: Callable[[str], str]
    stderr: bool = True
    data: Path | None = None  # The folder whose log file is written too.
    # When each agent last had something to complain of, and what.
    complaints: dict[str, tuple[float, str]] = field(default_factory=dict)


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


class _Printed(io.TextIOBase):
    def write(self, text: str) -> int:
        if text.strip():
            structlog.get_logger().info("printed", text=text.rstrip())
        return len(text)


def configure(level: str, mask: Callable[[str], str]) -> Output:
    """Libraries log from `warning` up whatever the level: below that they print keys and bodies."""
    output = Output(mask)
    patterns.install(RegexBudget())  # From here on, there is a log to name a slow pattern in.

    def render(logger: object, method: str, event: EventDict) -> str:
        failure, stack, mask = event.pop("exc_info", None), event.pop("stack", ""), output.mask
        now = datetime.now(UTC)
        time = now.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        first = {name: event.pop(name) for name in ("level", "agent", "event") if name in event}
        pairs = {"time": time} | first | dict(event)
        shown = {key: visible(mask(str(value))) for key, value in pairs.items()}
        if "agent" in shown and shown["level"] in ("warning", "error"):
            words = (shown.get(key) for key in ("event", "why", "cause"))
            output.complaints[shown["agent"]] = now.timestamp(), ": ".join(filter(None, words))
        trace = mask("".join([stack, *_trace(failure)])).splitlines()
        return "\n    ".join([_logfmt(None, method, shown), *map(visible, trace)])

    common = [structlog.contextvars.merge_contextvars, structlog.stdlib.add_log_level]
    structlog.configure(
        processors=[*common, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("mxfleet"),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = _Handler(output)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*common, structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, render],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("mxfleet").setLevel(logging.DEBUG)
    logging.captureWarnings(capture=True)
    return output


def detach(output: Output, farewell: bytes) -> None:
    """Let go of whoever started this process. From now on, what a plugin prints is logged."""
    with suppress(OSError):  # They may have gone already.
        os.write(2, farewell)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(nowhere, descriptor)
    os.close(nowhere)
    output.stderr = False
    sys.stdout = sys.stderr = _Printed()


def _trace(failure: object) -> Iterator[str]:
    error = sys.exception() if failure is True else failure
    error = error[1] if isinstance(error, tuple) else error
    if isinstance(error, BaseException):
        yield from traceback.format_exception(error)

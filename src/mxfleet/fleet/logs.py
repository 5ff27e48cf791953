"""Log lines of `key=value` pairs, free of secrets and of control characters."""

import logging
import sys
import traceback
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import structlog
from structlog.typing import EventDict

from mxfleet.core.words import visible

_logfmt = structlog.processors.LogfmtRenderer(bool_as_flag=False)


def configure(level: str, mask: Callable[[str], str]) -> None:
    """Libraries log from `warning` up whatever the level: below that they print keys and bodies."""

    def render(logger: object, method: str, event: EventDict) -> str:
        failure = event.pop("exc_info", None)
        time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        first = {name: event.pop(name) for name in ("level", "agent", "event") if name in event}
        pairs = {"time": time} | first | dict(event)
        line = _logfmt(
            None, method, {key: visible(mask(str(value))) for key, value in pairs.items()}
        )
        return "\n    ".join([line, *map(visible, mask("".join(_trace(failure))).splitlines())])

    common = [structlog.contextvars.merge_contextvars, structlog.stdlib.add_log_level]
    structlog.configure(
        processors=[*common, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("mxfleet"),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*common, structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, render],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("mxfleet").setLevel(logging.DEBUG)
    logging.captureWarnings(capture=True)


def _trace(failure: object) -> Iterator[str]:
    error = sys.exception() if failure is True else failure
    error = error[1] if isinstance(error, tuple) else error
    if isinstance(error, BaseException):
        yield from traceback.format_exception(error)

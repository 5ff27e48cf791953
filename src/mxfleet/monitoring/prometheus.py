"""Asks Prometheus for the result of a query."""

import asyncio
from typing import Any

from mxfleet.core.values.graph import Series, Window
from mxfleet.core.values.monitoring import Service
from mxfleet.core.wording import graphs as say
from mxfleet.core.wording.monitoring import TOO_LARGE
from mxfleet.monitoring import api
from mxfleet.monitoring.api import ServiceError

TIMEOUT = 15
MAX_SERIES = 1000
MAX_MIB = 8


class TooLarge(ServiceError):
    """The result has too many series or bytes. A narrower query would work."""


async def query(service: Service, promql: str, window: Window | None = None) -> list[Series]:
    """Evaluate a query over the window, or else now. Raises `ServiceError`."""
    # Prometheus gives up when we do. Versions before 3.2 ignore `limit`.
    form = {"query": promql, "timeout": str(TIMEOUT), "limit": str(MAX_SERIES + 1)}
    if window:
        form |= {
            "start": f"{window.start:.3f}",
            "end": f"{window.end:.3f}",
            "step": f"{window.step}",
        }
    path = "/api/v1/query_range" if window else "/api/v1/query"
    try:
        answer = await api.request(
            "Prometheus", service, "POST", path, form=form, timeout=TIMEOUT, max_mib=MAX_MIB
        )
    except ServiceError as error:
        if error.sentence is TOO_LARGE:
            raise TooLarge("Prometheus", say.TOO_MUCH_DATA, detail=error.detail) from None
        raise
    try:
        return await asyncio.to_thread(_read, answer["data"])
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise api.wrong_server("Prometheus") from None


def _read(data: Any) -> list[Series]:
    kind, result = data["resultType"], data["result"]
    if kind == "scalar":
        result = [{"value": result}]
    if len(result) > MAX_SERIES:
        raise TooLarge("Prometheus", say.TOO_MANY_SERIES, detail=str(MAX_SERIES))
    if kind == "string" or any("histogram" in each or "histograms" in each for each in result):
        raise ServiceError("Prometheus", say.NOT_NUMBERS)
    return [
        Series(
            {key: str(value) for key, value in each.get("metric", {}).items()},
            [(float(at), float(value)) for at, value in each.get("values") or [each["value"]]],
        )
        for each in result
    ]

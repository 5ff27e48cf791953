"""A client for version 2 of Alertmanager's API, which Grafana offers too."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from mxfleet.core.values.monitoring import Service
from mxfleet.core.values.silence import Labels, ListedAlert, Silence
from mxfleet.monitoring import api

MAX_MIB = 64
# Alertmanager moves a start in the past to its own present, so a clock that is behind does no harm.
LONG_AGO = "2000-01-01T00:00:00.000Z"


@dataclass(frozen=True)
class Alertmanager:
    """Each method raises `ServiceError` if its request fails."""

    service: Service

    async def alerts(self) -> list[ListedAlert]:
        """Return every firing alert, including those that are silenced or inhibited."""
        answer = await self._request("GET", "alerts")
        with _expected_shape():
            return [
                ListedAlert(frozenset(each["labels"].items()), bool(each["status"]["silencedBy"]))
                for each in _list(answer)
            ]

    async def started(self) -> str:
        """Return when the server started, in its own words, or "" if it does not say."""
        try:
            answer = await self._request("GET", "status")
        except api.ServiceError as error:
            if 400 <= error.status < 500:  # Grafana may hide its status, or have none.
                return ""
            raise
        with _expected_shape():
            return str(answer.get("uptime") or "")

    async def silences(self) -> list[Silence]:
        """Return the silences that have only exact matchers and have not expired."""
        answer = await self._request("GET", "silences")
        with _expected_shape():
            return [
                Silence(
                    str(each["id"]),
                    frozenset((matcher["name"], matcher["value"]) for matcher in each["matchers"]),
                    str(each["comment"]),
                    each["startsAt"],
                    datetime.fromisoformat(each["endsAt"]).timestamp(),
                )
                for each in _list(answer)
                if each["status"]["state"] != "expired"
                if all(not m["isRegex"] and m.get("isEqual", True) for m in each["matchers"])
            ]

    async def silence(
        self, matchers: Labels, until: float, user: str, comment: str, replaces: Silence | None
    ) -> str:
        """Make a silence, or update the one that it `replaces`, and return its ID."""
        exact = {"isRegex": False, "isEqual": True}
        body = {
            "matchers": [{"name": name, "value": text} | exact for name, text in sorted(matchers)],
            "startsAt": LONG_AGO,
            "endsAt": datetime.fromtimestamp(until, UTC).isoformat(timespec="milliseconds"),
            "createdBy": user,
            "comment": comment,
        } | ({"id": replaces.id, "startsAt": replaces.starts} if replaces else {})
        answer = await self._request("POST", "silences", body)
        with _expected_shape():
            return str(answer.get("silenceID") or answer["id"])  # Older Grafanas say `id`.

    async def expire(self, silence: Silence) -> None:
        """End a silence now."""
        await self._request("DELETE", f"silence/{quote(silence.id, safe='')}")

    async def _request(self, method: str, path: str, body: object = None) -> Any:
        return await api.request(
            "Alertmanager", self.service, method, f"/api/v2/{path}", body=body, max_mib=MAX_MIB
        )


def _list(answer: object) -> list[Any]:
    """Refuse anything else, because `{}` or `""` would pass for "no alerts"."""
    if not isinstance(answer, list):
        raise TypeError
    return answer


@contextmanager
def _expected_shape() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError):
        raise api.wrong_server("Alertmanager") from None

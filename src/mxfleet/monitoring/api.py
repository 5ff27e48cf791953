"""Makes one JSON request to Alertmanager or Prometheus."""

import asyncio
import json
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import aiohttp

from mxfleet import net
from mxfleet.core.text.command_parser import one_line
from mxfleet.core.text.mask import Mask
from mxfleet.core.text.units import duration
from mxfleet.core.values.monitoring import Service
from mxfleet.core.wording import Language, Sentence
from mxfleet.core.wording import monitoring as say

Name = Literal["Alertmanager", "Prometheus"]

TIMEOUT = 10.0
MAX_MIB = 16
MAX_DETAIL = 300  # Characters of the server's own error message.


@dataclass
class ServiceError(Exception):
    """A request has failed. It holds none of the service's secrets."""

    name: Name
    sentence: Sentence
    status: int = 0  # 0 if there was no answer.
    detail: str = ""

    @property
    def had_no_effect(self) -> bool:
        """Whether the request certainly changed nothing: it was never sent, or was refused."""
        return self.sentence is say.UNREACHABLE or 300 <= self.status < 500

    def why(self, language: Language) -> str:
        """One sentence of Markdown that says what went wrong."""
        key = f"monitoring.{self.name.lower()}"
        return self.sentence(
            language, name=self.name, key=key, status=self.status, detail=self.detail
        )


def wrong_server(name: Name) -> ServiceError:
    """The error for JSON that does not have the shape that this service would give it."""
    return ServiceError(name, say.WRONG_SERVER, 200)


async def request(
    name: Name,
    service: Service,
    method: str,
    path: str,
    *,
    params: Mapping[str, str] | None = None,
    form: Mapping[str, str] | None = None,
    body: object = None,
    timeout: float = TIMEOUT,
    max_mib: int = MAX_MIB,
) -> Any:
    """Return the JSON answer, or None if it is empty. Raise `ServiceError` for any failure.

    No redirect is followed, so the login goes only to the configured address.
    """
    login = _login(service)
    headers = {"Accept": "application/json"} | ({"Authorization": login} if login else {})
    url, content = service.url.rstrip("/") + path, bytearray()
    try:
        async with (
            asyncio.timeout(timeout),
            net.session(headers=headers) as http,
            http.request(
                method, url, params=params, data=form, json=body, allow_redirects=False
            ) as response,
        ):
            async for chunk in response.content.iter_chunked(2**16):
                content += chunk
                if len(content) > max_mib * 2**20:
                    raise ServiceError(name, say.TOO_LARGE, detail=f"{max_mib} MiB")
    except TimeoutError:
        raise ServiceError(name, say.TOO_SLOW, detail=duration(timeout)) from None
    except aiohttp.ClientConnectorError as error:
        refused = isinstance(error.os_error, ConnectionRefusedError)
        why = "nothing listens on that port" if refused else error.strerror or "no connection"
        raise ServiceError(name, say.UNREACHABLE, detail=why) from None
    except (aiohttp.ClientError, OSError):
        raise ServiceError(name, say.CUT_OFF) from None
    if response.status >= 300:
        text = "" if response.content_type == "text/html" else content.decode(errors="replace")
        secrets = filter(None, (service.token, service.password, login.partition(" ")[2]))
        raise _failure(name, response.status, Mask(frozenset(secrets))(_reason(text)))
    try:
        return await asyncio.to_thread(json.loads, content) if content else None
    except (ValueError, RecursionError):
        raise ServiceError(name, say.WRONG_SERVER, response.status) from None


def _login(service: Service) -> str:
    if service.user:
        return "Basic " + b64encode(f"{service.user}:{service.password}".encode()).decode()
    return f"Bearer {service.token}" if service.token else ""


def _reason(text: str) -> str:
    """The message in an error's body: Prometheus's `error`, Grafana's `message`, or all of it."""
    try:
        answer = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return str(
        answer.get("error") or answer.get("message") or "" if type(answer) is dict else answer
    )


def _failure(name: Name, status: int, reason: str) -> ServiceError:
    if status < 400:
        return ServiceError(name, say.REDIRECTED, status)
    if status in (401, 403):
        return ServiceError(name, say.LOGIN_REFUSED, status)
    if status in (404, 405):
        return ServiceError(name, say.WRONG_SERVER, status)
    detail = one_line(reason, MAX_DETAIL)
    return ServiceError(name, say.FAILED_BECAUSE if detail else say.FAILED, status, detail)

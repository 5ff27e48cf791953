"""The ways in which one request to one model goes wrong, whichever API it speaks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from mxfleet.core.wording import Sentence
from mxfleet.core.wording import models as say

_SIGNS = (
    (re.compile(r"credit balance|insufficient_quota|credits are depleted", re.I), say.NO_CREDIT),
    # Gemini says "current quota" of every limit, and only its details tell which was met.
    (re.compile(r"quotaId\W+\w+PerDay"), say.DAILY_QUOTA),
    (re.compile(r"RESOURCE_EXHAUSTED"), say.RATE_LIMITED),
    (re.compile(r"current quota", re.I), say.NO_CREDIT),
    (re.compile(r"API key not valid|valid API key"), say.BAD_KEY),
    (re.compile(r"not support tools|enable-auto-tool-choice", re.I), say.NO_TOOLS),
    (re.compile(r"context.(length|window|size)|prompt is too long", re.I), say.TOO_LONG),
)
_BY_STATUS = {
    401: say.BAD_KEY,
    402: say.NO_CREDIT,
    403: say.BAD_KEY,
    404: say.NOT_FOUND,
    405: say.NOT_FOUND,
    408: say.SERVER_ERROR,
    413: say.TOO_LONG,
    429: say.RATE_LIMITED,
}
# The status that an error inside a stream would have had, if it had come before the headers.
_IN_STREAM = (
    (re.compile(r"rate.?limit|too.many.requests|RESOURCE_EXHAUSTED|_quota", re.I), 429),
    (re.compile(r"overloaded|UNAVAILABLE|no_capacity|server_error|api_error", re.I), 503),
    (re.compile(r"invalid_request_error|context_length_exceeded"), 400),
)
_RETRY_IN = re.compile(r"(?:retryDelay\W+|(?:retry|try again) in )(\d+(?:\.\d+)?)(m?s)\b")
_LONGEST_ERROR = 2**16
_OF_THE_REQUEST = (say.REJECTED, say.TOO_LONG, say.NO_TOOLS, say.DECLINED, say.EMPTY, say.NO_PRICE)


@dataclass
class Fault(Exception):
    """Leaves a stream as an exception, and becomes a value in the chain."""

    cause: Sentence
    detail: str = ""  # The server's or a library's own words, not yet masked.
    status: int | None = None  # Set if the server turned the request away.
    retry_after: float | None = None
    begun: bool = False  # The model had written something by then.

    @property
    def billed(self) -> bool:
        refused = self.status is not None or self.cause in (say.UNREACHABLE, say.NO_KEY)
        return self.begun or not refused

    @property
    def passing(self) -> bool:
        return self.status is not None and self.cause in (say.RATE_LIMITED, say.SERVER_ERROR)

    @property
    def of_the_request(self) -> bool:
        """It says nothing of the provider's health."""
        return self.cause in _OF_THE_REQUEST


def rejection(status: int, body: object, headers: Mapping[str, str]) -> Fault:
    """The fault for an HTTP error."""
    if 300 <= status < 400:
        usual = say.NOT_FOUND
    else:
        usual = _BY_STATUS.get(status, say.SERVER_ERROR if status >= 500 else say.REJECTED)
    everything = str(body)[:_LONGEST_ERROR]
    detail = f"HTTP {status} {_message(body)}"
    return Fault(_cause(everything, usual), detail, status, _wait(everything, headers))


def sent_mid_stream(body: object) -> Fault:
    """The fault for an error inside a 200 stream. One of a known kind counts as its HTTP error."""
    everything, code = str(body)[:_LONGEST_ERROR], _error(body).get("code")
    if re.fullmatch(r"[45][0-9][0-9]", str(code)):
        status = int(str(code))
    else:
        status = next((status for sign, status in _IN_STREAM if sign.search(everything)), 0)
    if status:
        return replace(rejection(status, body, {}), detail=_message(body))
    return Fault(_cause(everything, say.SERVER_ERROR), _message(body))


def _cause(text: str, usual: Sentence) -> Sentence:
    return next((cause for sign, cause in _SIGNS if sign.search(text)), usual)


def _wait(text: str, headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", given := headers.get(name, "")):
            return float(given) * unit
    found = _RETRY_IN.search(text)
    return float(found[1]) / (1000 if found[2] == "ms" else 1) if found else None


def _error(body: object) -> Mapping[str, object]:
    """The innermost error object. Gemini puts its own in a list."""
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, Mapping):
        return {}
    return _error(body.get("error")) or body


def _message(body: object) -> str:
    error = _error(body)
    message = str(error.get("message") or error.get("error") or body or "")
    if (parameter := error.get("param")) and str(parameter) not in message:
        message += f" ({parameter})"
    match error.get("metadata"):
        case {"raw": raw}:  # OpenRouter passes on the words of the provider behind it here.
            message += f": {raw}"
    return message[:_LONGEST_ERROR]

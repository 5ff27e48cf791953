"""Classifies the errors of a request to a model, in the same way for every API."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from mxfleet.core.wording import Sentence
from mxfleet.core.wording import models as say

_BY_MESSAGE = (
    (re.compile(r"credit balance|insufficient_quota|credits are depleted", re.I), say.NO_CREDIT),
    # Gemini says "current quota" for every limit. Only the details say which one was hit.
    (re.compile(r"quotaId\W+\w+PerDay"), say.DAILY_QUOTA),
    (re.compile(r"RESOURCE_EXHAUSTED"), say.RATE_LIMITED),
    (re.compile(r"current quota", re.I), say.NO_CREDIT),
    (re.compile(r"API key not valid|valid API key"), say.BAD_KEY),
    (re.compile(r"not support tools|enable-auto-tool-choice", re.I), say.NO_TOOLS),
    (re.compile(r"context.(length|window|size)|prompt is too long", re.I), say.TOO_LONG),
)
_BY_STATUS = {
    **dict.fromkeys((*range(300, 400), 404, 405), say.NOT_FOUND),
    401: say.BAD_KEY,
    402: say.NO_CREDIT,
    403: say.BAD_KEY,
    408: say.SERVER_ERROR,
    413: say.TOO_LONG,
    429: say.RATE_LIMITED,
}
# The HTTP status that an error inside a stream would have had before the stream began.
_IN_STREAM = (
    (re.compile(r"rate.?limit|too.many.requests|RESOURCE_EXHAUSTED|_quota", re.I), 429),
    (re.compile(r"overloaded|UNAVAILABLE|no_capacity|server_error|api_error", re.I), 503),
    (re.compile(r"invalid_request_error|context_length_exceeded"), 400),
)
_RETRY_IN = re.compile(r"(?:retryDelay\W+|(?:retry|try again) in )(\d+(?:\.\d+)?)(m?s)\b")
MAX_ERROR_LENGTH = 2**16
_REQUEST_ERRORS = (say.REJECTED, say.TOO_LONG, say.NO_TOOLS, say.DECLINED, say.EMPTY, say.NO_PRICE)


@dataclass
class ModelError(Exception):
    """A request to one model failed. The chain catches this and tries the next model."""

    cause: Sentence
    detail: str = ""  # The server's or library's message, not yet masked.
    status: int | None = None  # Set if the server rejected the request.
    retry_after: float | None = None
    started: bool = False  # Whether the model had already produced output.

    @property
    def billed(self) -> bool:
        """Whether the provider probably charges for the failed request."""
        refused = self.status is not None or self.cause in (say.UNREACHABLE, say.NO_KEY)
        return self.started or not refused

    @property
    def retryable(self) -> bool:
        """Whether the same request may succeed after a short wait."""
        return self.status is not None and self.cause in (say.RATE_LIMITED, say.SERVER_ERROR)

    @property
    def caused_by_request(self) -> bool:
        """Whether this request caused the error, so that the provider may still be healthy."""
        return self.cause in _REQUEST_ERRORS


def unexpected(error: Exception) -> ModelError:
    """Treat any other exception as an answer that could not be read."""
    return ModelError(say.UNREADABLE, f"{type(error).__name__}: {error}")


def rejection(status: int, body: object, headers: Mapping[str, str]) -> ModelError:
    """Classify an HTTP error response."""
    default = _BY_STATUS.get(status, say.SERVER_ERROR if status >= 500 else say.REJECTED)
    text, detail = str(body)[:MAX_ERROR_LENGTH], f"HTTP {status} {_message(body)}"
    return ModelError(_cause(text, default), detail, status, _retry_after(text, headers))


def sent_mid_stream(body: object) -> ModelError:
    """Classify an error inside a 200 stream. A known kind counts as the matching HTTP error."""
    everything, code = str(body)[:MAX_ERROR_LENGTH], _error(body).get("code")
    if re.fullmatch(r"[45][0-9][0-9]", str(code)):
        status = int(str(code))
    else:
        status = next((status for pattern, status in _IN_STREAM if pattern.search(everything)), 0)
    if status:
        return replace(rejection(status, body, {}), detail=_message(body))
    return ModelError(_cause(everything, say.SERVER_ERROR), _message(body))


def _cause(text: str, default: Sentence) -> Sentence:
    return next((cause for pattern, cause in _BY_MESSAGE if pattern.search(text)), default)


def _retry_after(text: str, headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", given := headers.get(name, "")):
            return float(given) * unit
    found = _RETRY_IN.search(text)
    return float(found[1]) / (1000 if found[2] == "ms" else 1) if found else None


def _error(body: object) -> Mapping[str, object]:
    """Return the innermost error object. Gemini wraps its error in a list."""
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
        case {"raw": raw}:  # OpenRouter puts the upstream provider's message here.
            message += f": {raw}"
    return message[:MAX_ERROR_LENGTH]

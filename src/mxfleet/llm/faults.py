"""The ways in which one request to one model goes wrong, whichever API it speaks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from mxfleet.core.wording import Sentence
from mxfleet.core.wording import models as say

_SIGNS = (
    (re.compile(r"credit balance|insufficient_quota|current quota", re.I), say.NO_CREDIT),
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
_OF_THE_REQUEST = (say.REJECTED, say.TOO_LONG, say.NO_TOOLS, say.DECLINED, say.EMPTY, say.NO_PRICE)


@dataclass
class Fault(Exception):
    """Leaves a stream as an exception, and becomes a value in the chain."""

    cause: Sentence
    detail: str = ""  # The server's or a library's own words, not yet masked.
    status: int | None = None  # Set if the server turned the request away.
    retry_after: float | None = None

    @property
    def billed(self) -> bool:
        return self.status is None and self.cause not in (say.UNREACHABLE, say.NO_KEY)

    @property
    def passing(self) -> bool:
        return self.status is not None and self.cause in (say.RATE_LIMITED, say.SERVER_ERROR)

    @property
    def of_the_request(self) -> bool:
        """It says nothing of the provider's health."""
        return self.cause in _OF_THE_REQUEST


def rejection(status: int, body: object, headers: Mapping[str, str]) -> Fault:
    message = _message(body)
    if 300 <= status < 400:
        usual = say.NOT_FOUND
    else:
        usual = _BY_STATUS.get(status, say.SERVER_ERROR if status >= 500 else say.REJECTED)
    wait = headers.get("retry-after", "")
    seconds = float(wait) if re.fullmatch(r"\d+(\.\d+)?", wait) else None
    return Fault(_cause(message, usual), f"HTTP {status} {message}", status, seconds)


def sent_mid_stream(body: object) -> Fault:
    message = _message(body)
    return Fault(_cause(message, say.SERVER_ERROR), message)


def _cause(message: str, usual: Sentence) -> Sentence:
    return next((cause for sign, cause in _SIGNS if sign.search(message)), usual)


def _message(body: object) -> str:
    while isinstance(body, Mapping) and (inner := body.get("error") or body.get("message")):
        body = inner
    return str(body or "")

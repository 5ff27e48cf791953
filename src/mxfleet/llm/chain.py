"""Asks each model in turn until one gives a whole answer."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass

import structlog

from mxfleet.core.llm import prompts
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.llm import (
    Chunk,
    Failure,
    Reasoning,
    Request,
    Restart,
    Stop,
    Text,
    Usage,
    UserItem,
)
from mxfleet.core.values.tool_calls import ToolCall
from mxfleet.core.wording import Language
from mxfleet.core.wording import models as say
from mxfleet.llm.answer import whole
from mxfleet.llm.endpoint import Endpoint
from mxfleet.llm.errors import Fault

FAILURES_BEFORE_REST = 3
REST = 60
USUAL_WAIT = 1
LONGEST_WAIT = 10
_DETAIL_IN_ROOM = 160
_DETAIL_IN_LOG = 1000

log = structlog.get_logger()


@dataclass
class _Link:
    endpoint: Endpoint
    failures: int = 0  # In a row.
    failed_at: float = 0

    def resting(self, now: float) -> bool:
        return self.failures >= FAILURES_BEFORE_REST and now < self.failed_at + REST


class Chain:
    def __init__(
        self,
        endpoints: Sequence[Endpoint],
        language: Language,
        mask: Mask,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._links = [_Link(endpoint) for endpoint in endpoints]
        self._language = language
        self._mask = mask
        self._mask_keys = Mask(endpoint.settings.api_key for endpoint in endpoints)
        self._clock = clock

    async def aclose(self) -> None:
        for link in self._links:
            await link.endpoint.aclose()

    async def estimate(self, request: Request, written: str) -> Usage:
        first = min(self._links, key=lambda link: link.resting(self._clock()))
        return await first.endpoint.estimate(request, written)

    async def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        faults: list[tuple[Endpoint, Fault]] = []
        links = []
        for link in self._links:
            if request.needs_price and not await link.endpoint.priced():
                faults.append((link.endpoint, Fault(say.NO_PRICE)))
            else:
                links.append(link)
        # A resting model goes last, so it is still asked when no other answers.
        links.sort(key=lambda link: link.resting(self._clock()))
        begun = False
        for link in links:
            if begun:
                yield Restart()
            begun, said, last = False, False, link is links[-1]
            try:
                async with aclosing(_ask(link.endpoint, request, patient=last)) as chunks:
                    async for chunk in chunks:
                        if isinstance(chunk, Stop):
                            link.failures = 0
                            if not (said or last):
                                raise Fault(say.EMPTY)
                        if isinstance(chunk, Reasoning) and prompts.holds_secret(chunk, self._mask):
                            continue  # It would be stored unmasked.
                        begun |= not isinstance(chunk, Usage)
                        said |= isinstance(chunk, Text | ToolCall)
                        yield chunk
                return
            except Fault as fault:
                faults.append((link.endpoint, fault))
            except Exception as error:  # A bug of ours must not cost the room its fallback.
                fault_of_ours = Fault(say.UNREADABLE, f"{type(error).__name__}: {error}")
                faults.append((link.endpoint, fault_of_ours))
            self._note(link, faults[-1][1])
        causes = "\n".join(f"- {self._cause(endpoint, fault)}" for endpoint, fault in faults)
        yield Failure(say.NO_ANSWER(self._language, causes=causes), unpriced=not links)

    def _note(self, link: _Link, fault: Fault) -> None:
        if not fault.of_the_request:
            link.failures, link.failed_at = link.failures + 1, self._clock()
        log.warning(
            "model failed",
            model=link.endpoint.settings.model,
            cause=fault.cause.en,
            detail=self._safe(fault.detail, _DETAIL_IN_LOG),
            in_a_row=link.failures,
        )

    def _cause(self, endpoint: Endpoint, fault: Fault) -> str:
        cause = fault.cause(self._language)
        if detail := self._safe(fault.detail, _DETAIL_IN_ROOM):
            cause += " " + say.DETAIL(self._language, detail=detail)
        return say.CAUSE(self._language, model=endpoint.settings.model, cause=cause)

    def _safe(self, detail: str, longest: int) -> str:
        # Masked before it is cut: half a secret would no longer be recognised.
        masked = self._mask(self._mask_keys(whole(detail)))
        line = "".join(filter(str.isprintable, " ".join(masked.split())[: longest + 1]))
        return line if len(line) <= longest else line[:longest] + "…"


async def _ask(
    endpoint: Endpoint, request: Request, *, patient: bool
) -> AsyncGenerator[Chunk, None]:
    """One model's answer. A request that it turned away may be sent again, if that could help."""
    images = any(isinstance(item, UserItem) and item.images for item in request.current)
    sees = await endpoint.sees() if images else False
    while True:
        try:
            async with aclosing(endpoint.stream(request, sees=sees is not False)) as chunks:
                async for chunk in chunks:
                    yield chunk
            return
        except Fault as fault:
            wait = USUAL_WAIT if fault.retry_after is None else fault.retry_after
            if sees is None and _may_be_blind(fault):
                sees = False
            elif patient and fault.passing and wait <= LONGEST_WAIT:
                patient = False
                if fault.begun:
                    yield Restart()
                await asyncio.sleep(wait)
            else:
                raise


def _may_be_blind(fault: Fault) -> bool:
    refused = fault.status is not None and not fault.begun
    return refused and (fault.of_the_request or "image" in fault.detail.lower())

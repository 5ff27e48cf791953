"""One model at one address: asks it, adapts to what it refuses, and yields its chunks."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import aiohttp
import structlog

from mxfleet.core.llm.context_window import fit, request_size, tokens, window_of
from mxfleet.core.values.llm import Chunk, ModelItem, Reasoning, Request, Stop, Text, Usage
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import Json, ToolSpec
from mxfleet.core.wording import models as say
from mxfleet.llm.answer import Answer, Counts, finished, storable
from mxfleet.llm.apis import Api, api_of
from mxfleet.llm.errors import Fault
from mxfleet.llm.prices import cost
from mxfleet.llm.prompt import addressed, prompt_of
from mxfleet.llm.schemas import Offered, adapt, offering, translated
from mxfleet.llm.text_calls import CallReader, as_plain_text
from mxfleet.llm.transport import OllamaTransport, SdkTransport, Transport, url_of
from mxfleet.llm.visible import Visible
from mxfleet.llm.workarounds import Memory, Workarounds, applies, candidates, tool_key

MAX_WORKAROUNDS = 12  # New ones in one request.

log = structlog.get_logger()


@dataclass(frozen=True)
class _Attempt:
    """A request as it is sent under some workarounds."""

    workarounds: Workarounds
    api: Api
    author: str
    tools: tuple[ToolSpec, ...]  # Those that are offered, with their original schemas.
    offered: Mapping[str, Offered]
    sent: Request
    body: Json


class Endpoint:
    def __init__(self, settings: ModelSettings, http: aiohttp.ClientSession) -> None:
        self.settings = settings
        self._memory = Memory(settings)
        self._transport: Transport = (
            OllamaTransport(settings, http)
            if settings.provider == "ollama"
            else SdkTransport(settings)
        )

    async def priced(self) -> bool:
        return await cost(self.settings, Counts(1, 1)) is not None

    async def estimate(self, request: Request, written: str) -> Usage:
        sent = min(request_size(request), window_of(self.settings))
        counts = Counts(sent, tokens(written))
        return Usage(counts.input, counts.output, await cost(self.settings, counts))

    async def sees(self) -> bool | None:
        """None: only sending an image will tell."""
        vision = self.settings.vision
        return await self._transport.sees() if vision is None else vision

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def stream(self, request: Request, *, sees: bool) -> AsyncGenerator[Chunk, None]:
        """Ends with `Stop`, or raises `Fault`. Calls come only once the answer is whole."""
        attempt = self._prepare(request, self._memory.recall(request), sees)
        await self._transport.open()
        known = attempt.workarounds
        while True:
            try:
                async with aclosing(self._send(request, attempt)) as chunks:
                    async for chunk in chunks:
                        if isinstance(chunk, Stop):
                            self._remember(request, attempt.workarounds, known)
                        yield chunk
                return
            except Fault as fault:
                spent = len(attempt.workarounds - known) >= MAX_WORKAROUNDS
                if spent or not (retry := self._retry(request, attempt, fault, sees)):
                    raise
                attempt = retry

    def _retry(
        self, request: Request, refused: _Attempt, fault: Fault, sees: bool
    ) -> _Attempt | None:
        """The request with the likeliest workaround that changes it, if there is one."""
        for each in candidates(fault, refused.body, refused.tools, self.settings):
            if each not in refused.workarounds:
                attempt = self._prepare(request, refused.workarounds | {each}, sees)
                if attempt.body != refused.body:
                    return attempt
        return None

    def _remember(self, request: Request, workarounds: Workarounds, known: Workarounds) -> None:
        self._memory.remember(request, workarounds)
        for each in workarounds - known:
            log.warning(
                "model refused a request, and answered a changed one",
                model=self.settings.model,
                change=each.kind,
                subject=each.subject,
            )

    def _prepare(self, request: Request, workarounds: Workarounds, sees: bool) -> _Attempt:
        settings = self.settings
        switched = applies(workarounds, "responses API")
        api = api_of(replace(settings, api="responses") if switched else settings)
        # Hashed, because this is stored and a URL can hold a password.
        address = sha256((url_of(settings) + api.path).encode()).hexdigest()[:12]
        author = f"{settings.provider}:{settings.model}@{address}"
        sent = addressed(request, "" if applies(workarounds, "no replay") else author, sees=sees)
        tools, offered = [], {}
        if settings.tool_calls == "text":
            sent = as_plain_text(sent)
        else:
            for tool in request.tools:
                if not applies(workarounds, "no tool", key := tool_key(tool)):
                    basic = applies(workarounds, "basic schema", key)
                    offered[tool.name] = adapt(tool, basic=basic)
                    tools.append(tool)
            sent = offering(sent, offered)
        sent = fit(sent, window_of(settings))
        body = api.body(settings, prompt_of(sent, workarounds)) | {"model": settings.model}
        body = _overlaid(body, settings.options) | {"stream": True}
        body = {key: body[key] for key in body if not applies(workarounds, "no parameter", key)}
        return _Attempt(workarounds, api, author, tuple(tools), offered, sent, storable(body))

    async def _send(self, request: Request, attempt: _Attempt) -> AsyncGenerator[Chunk, None]:
        names, answer = [tool.name for tool in request.tools], Answer()
        reader = CallReader(names) if self.settings.tool_calls == "text" and names else None
        try:
            async with aclosing(self._texts(attempt, answer)) as texts:
                async for text in texts:
                    if shown := reader.feed(text) if reader else text:
                        yield Text(shown)
        except Fault as fault:
            fault.begun = bool(answer.written or answer.counts.output)
            if fault.billed:
                yield await self._usage(attempt.sent, answer)
            raise
        yield await self._usage(attempt.sent, answer)
        if reader:
            prose, calls = reader.finish()
            answer.calls += calls
            if prose:
                yield Text(prose)
        for chunk in self._ending(request, attempt, answer):
            yield chunk

    async def _texts(self, attempt: _Attempt, answer: Answer) -> AsyncGenerator[str, None]:
        """The answer's visible text. If this ends without a fault, `answer.stop` is set."""
        read, visible, heard = attempt.api.reader(answer), Visible(), False
        deadline = asyncio.get_running_loop().time() + self.settings.timeout
        try:
            async with aclosing(self._transport.events(attempt.api.path, attempt.body)) as events:
                while True:
                    # Not round the yield, where it would cancel whatever the consumer is doing.
                    async with asyncio.timeout_at(deadline):
                        event = await anext(events, None)
                    if event is None:
                        break
                    heard = True
                    yield visible.feed(read(event))
        except TimeoutError as error:
            if not answer.stop:
                raise Fault(say.TOO_SLOW) from error
        except Fault as fault:
            # After the stop reason, a lost connection loses only the count of tokens.
            if not (answer.stop and fault.cause in (say.BROKE_OFF, say.STALLED)):
                raise
        except Exception as error:  # A server can send anything, in any field.
            raise Fault(say.UNREADABLE, f"{type(error).__name__}: {error}") from error
        if not answer.stop:
            raise Fault(say.BROKE_OFF if heard else say.UNREADABLE)
        yield visible.rest()

    def _ending(self, request: Request, attempt: _Attempt, answer: Answer) -> list[Chunk]:
        assert answer.stop
        if not (request.may_call and answer.calls) or answer.stop.cut_off:
            return [answer.stop]
        chunks: list[Chunk] = []
        if self.settings.tool_calls == "native":
            own = {"message": answer.message, "ids": [draft.id for draft in answer.calls]}
            with suppress(ValueError, RecursionError):  # Then the neutral form goes back.
                chunks.append(Reasoning(attempt.author, storable(own)))
        steps = (item for item in request.current if isinstance(item, ModelItem))
        taken = {call.id for step in steps for call in step.calls}
        chunks += [translated(finished(d, taken), attempt.offered, back=True) for d in answer.calls]
        return [*chunks, answer.stop]

    async def _usage(self, request: Request, answer: Answer) -> Usage:
        counts = replace(
            answer.counts,
            input=answer.counts.input or request_size(request),
            output=answer.counts.output or tokens("".join(answer.written)),
        )
        return Usage(counts.input, counts.output, await cost(self.settings, counts))


def _overlaid(under: Json, over: Json) -> dict[str, Any]:
    """Merged at every depth, so that an option for Ollama does not displace `num_ctx`.

    A null removes a field that would have been sent.
    """
    merged = dict(under)
    for key, value in over.items():
        below = merged.get(key)
        if isinstance(value, Mapping):
            value = _overlaid(below if isinstance(below, Mapping) else {}, value)
        merged[key] = value
        if value is None and key in under:
            del merged[key]
    return merged

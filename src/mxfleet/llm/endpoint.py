"""Streams answers from one model at one URL, and adapts requests that the server rejects."""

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
from mxfleet.llm.errors import ModelError, unexpected
from mxfleet.llm.prices import cost
from mxfleet.llm.prompt import for_model, prompt_of
from mxfleet.llm.schemas import Offered, adapt, offering, translated
from mxfleet.llm.text_calls import CallReader, as_plain_text
from mxfleet.llm.transport import OllamaTransport, SdkTransport, url_of
from mxfleet.llm.visible import Visible
from mxfleet.llm.workarounds import Memory, Workarounds, applies, candidates, tool_key

MAX_WORKAROUNDS = 12  # The most new workarounds that one request may try.

log = structlog.get_logger()


@dataclass(frozen=True)
class _Attempt:
    """A request as it is sent with a given set of workarounds."""

    workarounds: Workarounds
    api: Api
    author: str
    tools: tuple[ToolSpec, ...]  # The offered tools, with their original schemas.
    offered: Mapping[str, Offered]
    sent: Request
    body: Json


class Endpoint:
    """One configured model. It remembers the workarounds that its server needs."""

    def __init__(self, settings: ModelSettings, http: aiohttp.ClientSession) -> None:
        self.settings = settings
        self._memory = Memory(settings)
        is_ollama = settings.provider == "ollama"
        self._transport = OllamaTransport(settings, http) if is_ollama else SdkTransport(settings)

    async def priced(self) -> bool:
        """Whether the model's price is known."""
        return await cost(self.settings, Counts(1, 1)) is not None

    async def estimate(self, request: Request, written: str) -> Usage:
        """Estimate the usage of a request that has produced the text `written`."""
        counts = Counts(min(request_size(request), window_of(self.settings)), tokens(written))
        return Usage(counts.input, counts.output, await cost(self.settings, counts))

    async def vision(self) -> bool | None:
        """Whether the model accepts images, or None if only sending one can tell."""
        vision = self.settings.vision
        return await self._transport.vision() if vision is None else vision

    async def aclose(self) -> None:
        """Close the HTTP client."""
        await self._transport.aclose()

    async def stream(self, request: Request, *, vision: bool) -> AsyncGenerator[Chunk, None]:
        """Stream the answer, which ends with `Stop` or raises `ModelError`.

        Tool calls are yielded only when the answer is complete.
        """
        attempt = self._prepare(request, self._memory.recall(request), vision)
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
            except ModelError as error:
                exhausted = len(attempt.workarounds - known) >= MAX_WORKAROUNDS
                if exhausted or not (retry := self._retry(request, attempt, error, vision)):
                    raise
                attempt = retry

    def _retry(
        self, request: Request, refused: _Attempt, error: ModelError, vision: bool
    ) -> _Attempt | None:
        """Apply the most likely workaround that changes the request.

        Return None if there is none.
        """
        for each in candidates(error, refused.body, refused.tools, self.settings):
            if each not in refused.workarounds:
                attempt = self._prepare(request, refused.workarounds | {each}, vision)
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

    def _prepare(self, request: Request, workarounds: Workarounds, vision: bool) -> _Attempt:
        settings = self.settings
        switched = applies(workarounds, "responses API")
        api = api_of(replace(settings, api="responses") if switched else settings)
        # This is hashed, because it is stored and a URL can contain a password.
        address = sha256((url_of(settings) + api.path).encode()).hexdigest()[:12]
        author = f"{settings.provider}:{settings.model}@{address}"
        replayed = "" if applies(workarounds, "no replay") else author
        sent = for_model(request, replayed, vision=vision)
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
        body = _deep_merge(body, settings.options) | {"stream": True}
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
        except ModelError as error:
            error.started = bool(answer.written or answer.counts.output)
            if error.billed:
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
        """Yield the answer's visible text. If this ends without an error, `answer.stop` is set."""
        read, visible, got_event = attempt.api.reader(answer), Visible(), False
        deadline = asyncio.get_running_loop().time() + self.settings.timeout
        try:
            async with aclosing(self._transport.events(attempt.api.path, attempt.body)) as events:
                while True:
                    # The timeout must not include the yield, or it would cancel the consumer's
                    # work.
                    async with asyncio.timeout_at(deadline):
                        event = await anext(events, None)
                    if event is None:
                        break
                    got_event = True
                    yield visible.feed(read(event))
        except TimeoutError as error:
            if not answer.stop:
                raise ModelError(say.TOO_SLOW) from error
        except ModelError as error:
            # After the stop reason, a lost connection loses only the count of tokens.
            if not (answer.stop and error.cause in (say.ANSWER_INTERRUPTED, say.STALLED)):
                raise
        except Exception as error:  # A server can send anything, in any field.
            raise unexpected(error) from error
        if not answer.stop:
            raise ModelError(say.ANSWER_INTERRUPTED if got_event else say.UNREADABLE)
        yield visible.rest()

    def _ending(self, request: Request, attempt: _Attempt, answer: Answer) -> list[Chunk]:
        assert answer.stop
        if not (request.may_call and answer.calls) or answer.stop.cut_off:
            return [answer.stop]
        chunks: list[Chunk] = []
        if self.settings.tool_calls == "native":
            own = {"message": answer.message, "ids": [draft.id for draft in answer.calls]}
            # If it cannot be stored, the provider-neutral form is replayed instead.
            with suppress(ValueError, RecursionError):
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


def _deep_merge(under: Json, over: Json) -> dict[str, Any]:
    """Merge recursively, so that an option for Ollama does not replace `num_ctx`.

    A null removes a field that would have been sent.
    """
    merged = dict(under)
    for key, value in over.items():
        below = merged.get(key)
        if isinstance(value, Mapping):
            value = _deep_merge(below if isinstance(below, Mapping) else {}, value)
        merged[key] = value
        if value is None and key in under:
            del merged[key]
    return merged

"""One model at one address: asks it once, and turns what comes back into chunks."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace
from hashlib import sha256
from typing import Any

import aiohttp

from mxfleet.core.calls import Json
from mxfleet.core.model import Chunk, ModelItem, Reasoning, Request, Text, Usage
from mxfleet.core.settings import ModelSettings
from mxfleet.core.window import fit, request_size, tokens, window_of
from mxfleet.core.wording import models as say
from mxfleet.llm.answer import Answer, Counts, finished, storable
from mxfleet.llm.apis import api_of
from mxfleet.llm.faults import Fault
from mxfleet.llm.prices import cost
from mxfleet.llm.prompt import addressed, prompt_of
from mxfleet.llm.text_calls import CallReader, as_plain_text
from mxfleet.llm.transport import OllamaTransport, SdkTransport, Transport, url_of
from mxfleet.llm.visible import Visible


class Endpoint:
    def __init__(self, settings: ModelSettings, http: aiohttp.ClientSession) -> None:
        self.settings = settings
        self._api = api_of(settings)
        self._transport: Transport = (
            OllamaTransport(settings, http)
            if settings.provider == "ollama"
            else SdkTransport(settings)
        )
        # Hashed, because this is stored and a URL can hold a password.
        address = sha256((url_of(settings) + self._api.path).encode()).hexdigest()[:12]
        self._author = f"{settings.provider}:{settings.model}@{address}"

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
        in_text = self.settings.tool_calls == "text"
        sent = addressed(request, self._author, sees=sees)
        sent = fit(as_plain_text(sent) if in_text else sent, window_of(self.settings))
        names = [tool.name for tool in request.tools]
        reader = CallReader(names) if in_text and names else None
        body, answer = self._body(sent), Answer()
        await self._transport.open()
        try:
            async with aclosing(self._texts(body, answer)) as texts:
                async for text in texts:
                    if shown := reader.feed(text) if reader else text:
                        yield Text(shown)
        except Fault as fault:
            if fault.billed:
                yield await self._usage(sent, answer)
            raise
        yield await self._usage(sent, answer)
        if reader:
            prose, calls = reader.finish()
            answer.calls += calls
            if prose:
                yield Text(prose)
        for chunk in self._ending(request, answer):
            yield chunk

    def _body(self, request: Request) -> Json:
        settings = self.settings
        body = self._api.body(settings, prompt_of(request))
        body = _overlaid(body | {"model": settings.model}, settings.options) | {"stream": True}
        checked: Json = storable(body)
        return checked

    async def _texts(self, body: Json, answer: Answer) -> AsyncGenerator[str, None]:
        """The answer's visible text. If this ends without a fault, `answer.stop` is set."""
        read, visible, heard = self._api.reader(answer), Visible(), False
        deadline = asyncio.get_running_loop().time() + self.settings.timeout
        try:
            async with aclosing(self._transport.events(self._api.path, body)) as events:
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

    def _ending(self, request: Request, answer: Answer) -> list[Chunk]:
        assert answer.stop
        chunks: list[Chunk] = [Reasoning(self._author, storable(t)) for t in answer.thoughts]
        if request.may_call and not answer.stop.cut_off:
            steps = (item for item in request.current if isinstance(item, ModelItem))
            taken = {call.id for step in steps for call in step.calls}
            chunks += [finished(draft, taken) for draft in answer.calls]
        return [*chunks, answer.stop]

    async def _usage(self, request: Request, answer: Answer) -> Usage:
        counts = replace(
            answer.counts,
            input=answer.counts.input or request_size(request),
            output=answer.counts.output or tokens("".join(answer.written)),
        )
        return Usage(counts.input, counts.output, await cost(self.settings, counts))


def _overlaid(under: Json, over: Json) -> dict[str, Any]:
    """Merged at every depth, so that an option for Ollama does not displace `num_ctx`."""
    merged = dict(under)
    for key, value in over.items():
        below = merged.get(key)
        if isinstance(value, Mapping):
            value = _overlaid(below if isinstance(below, Mapping) else {}, value)
        merged[key] = value
    return merged

"""Estimates the size of a request, and shortens it to fit a model's context window."""

import json
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace

from mxfleet.core.values.llm import Item, ModelItem, Request, ResultItem, UserItem
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import ToolCall

_PER_ITEM = 8  # Tokens for the markup that a provider puts around a message or a call.
_PER_IMAGE = 1600  # Providers scale a large image down to about this many tokens.
_SHORTEST = 100  # A text cut shorter than this would tell the model nothing.
_GAP = "\n[{count} characters left out here, to fit the context window]\n"


def context_of(settings: ModelSettings) -> int:
    """Return the size of the context window in tokens, for the prompt and the answer together."""
    if settings.context_window:
        return settings.context_window
    if settings.provider == "ollama":
        return 16_384
    if settings.base_url:  # Any model may be behind it.
        return 32_768
    return 200_000 if settings.provider == "anthropic" else 128_000


def output_of(settings: ModelSettings) -> int:
    """Return the tokens reserved for the answer."""
    return settings.max_output_tokens or min(8192, context_of(settings) // 4)


def window_of(settings: ModelSettings) -> int:
    """Return the tokens available for the prompt: always at least a quarter of the context."""
    context = context_of(settings)
    return max(context - output_of(settings), context // 4)


def tokens(text: str) -> int:
    """Estimate tokens on the high side: one per three ASCII characters or two other bytes."""
    plain = len(text.encode("ascii", "ignore"))
    other = len(text.encode("utf-8", "surrogatepass")) - plain
    return (2 * plain + 3 * other + 5) // 6


def size(items: Iterable[Item]) -> int:
    """Estimate the tokens of some items."""
    return sum(tokens(item.text) + _overhead(item) for item in items)


def request_size(request: Request) -> int:
    """Estimate the tokens of a whole request."""
    return _preamble(request) + sum(map(size, request.history)) + size(request.current)


def fit(request: Request, window: int) -> Request:
    """Fit a request in the window: drop the oldest turns, then shorten the longest texts."""
    space = window - _preamble(request)
    left = space - size(request.current)
    if left < 0:
        return replace(request, history=(), current=_shortened(request.current, space))
    start = len(request.history)
    while start and (left := left - size(request.history[start - 1])) >= 0:
        start -= 1
    return replace(request, history=request.history[start:])


def _preamble(request: Request) -> int:
    tools = (f"{t.name} {t.description} {_json(dict(t.parameters))}" for t in request.tools)
    return tokens(request.system) + sum(tokens(tool) + _PER_ITEM for tool in tools)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _call_size(call: ToolCall) -> int:
    return _PER_ITEM + tokens(call.tool + call.id + _json(dict(call.arguments)))


def _overhead(item: Item) -> int:
    match item:
        case UserItem():
            return _PER_ITEM + _PER_IMAGE * len(item.images)
        case ModelItem():
            thought = sum(tokens(_json(dict(part.block))) for part in item.reasoning)
            calls = sum(map(_call_size, item.calls))
            if item.own:  # It is sent in place of the text and the calls.
                return _PER_ITEM + max(thought - tokens(item.text), calls)
            return _PER_ITEM + thought + calls
        case ResultItem():
            return _PER_ITEM + tokens(item.call.id)


def _shortened(items: tuple[Item, ...], space: int) -> tuple[Item, ...]:
    space -= sum(map(_overhead, items))
    sizes = [tokens(item.text) for item in items]
    caps = range(max(sizes, default=0) + 1)
    highest = bisect_right(caps, space, key=lambda cap: sum(min(cap, each) for each in sizes)) - 1
    cap = max(highest, _SHORTEST)
    return tuple(_capped(item, cap) for item in items)


def _capped(item: Item, cap: int) -> Item:
    text = _head_and_tail(item.text, cap)
    if isinstance(item, ModelItem) and item.own and text != item.text:
        return ModelItem(text, item.calls)  # The provider's message still holds the whole text.
    return replace(item, text=text)


def _head_and_tail(text: str, cap: int) -> str:
    if tokens(text) <= cap:
        return text

    def keeping(each: int) -> str:
        return text[:each] + _GAP.format(count=len(text) - 2 * each) + text[len(text) - each :]

    lengths = range(min(len(text) // 2, 2 * cap))
    return keeping(bisect_right(lengths, cap, key=lambda each: tokens(keeping(each))) - 1)

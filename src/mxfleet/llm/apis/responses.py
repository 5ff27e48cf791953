"""OpenAI's Responses API, used without storing anything on the server."""

from typing import Any

from mxfleet.core.values.llm import Item, ModelItem, ResultItem, Stop, UserItem
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import Json, ToolCall
from mxfleet.core.wording import models as say
from mxfleet.llm.answer import Answer, Counts, Draft, arguments_of, as_text, count
from mxfleet.llm.apis.chat import function_of
from mxfleet.llm.errors import ModelError, sent_mid_stream
from mxfleet.llm.prompt import Prompt, data_url


def body(settings: ModelSettings, prompt: Prompt) -> dict[str, Any]:
    """Build the request body."""
    entries = [entry for item in prompt.items for entry in _entries(item)]
    fields: dict[str, Any] = {"input": entries, "store": False}
    if prompt.system:
        fields["instructions"] = prompt.system
    if settings.max_output_tokens:
        fields["max_output_tokens"] = settings.max_output_tokens
    if prompt.tools:
        # Strict schemas cannot have optional arguments.
        functions = (function_of(tool)["function"] for tool in prompt.tools)
        fields["tools"] = [{"type": "function", **each, "strict": False} for each in functions]
        if not prompt.may_call:
            fields["tool_choice"] = "none"
    return fields


def _entries(item: Item) -> list[Json]:
    match item:
        case UserItem():
            parts = [{"type": "input_text", "text": item.text}] if item.text else []
            for url in map(data_url, item.images):
                parts.append({"type": "input_image", "image_url": url, "detail": "auto"})
            return [{"type": "message", "role": "user", "content": parts}]
        case ModelItem() if item.own:
            return _replayed(item)
        case ModelItem():
            entries: list[Json] = [dict(part.block) for part in item.reasoning]
            if item.text:
                entries.append({"type": "message", "role": "assistant", "content": item.text})
            return [*entries, *(_function_call(call, {}) for call in item.calls)]
        case ResultItem():
            return [{"type": "function_call_output", "call_id": item.call.id, "output": item.text}]


def _function_call(call: ToolCall, own: Json) -> Json:
    arguments = arguments_of(call, own.get("arguments"))
    named = {"call_id": call.id, "name": call.tool, "arguments": arguments}
    return {"type": "function_call", **own, **named}


def _replayed(item: ModelItem) -> list[Json]:
    own, calls = item.own["message"], iter(item.calls)
    entries = [_function_call(next(calls), e) if e["type"] == "function_call" else e for e in own]
    if item.text and not any(entry["type"] == "message" for entry in entries):
        place = next(n for n, entry in enumerate(entries) if entry["type"] == "function_call")
        entries.insert(place, {"type": "message", "role": "assistant", "content": item.text})
    if not any(map(_is_reference, entries)):
        return entries
    # The other items' IDs refer to the reasoning that cannot be sent back, so remove them.
    kept = (entry for entry in entries if entry["type"] != "reasoning")
    return [{key: entry[key] for key in entry if key != "id"} for entry in kept]


def _is_reference(entry: Json) -> bool:
    """Whether this is reasoning with only an ID, which refers to an item that was not stored."""
    empty = not (entry.get("encrypted_content") or entry.get("content"))
    return entry["type"] == "reasoning" and empty


def read(answer: Answer, event: Json) -> str:
    """Record a stream event in the answer, and return the event's new text."""
    match event.get("type"):
        case "response.output_text.delta" | "response.refusal.delta":
            return answer.record(event["delta"])
        case str(kind) if kind.endswith(".delta"):
            answer.record(event.get("delta"))
        case "response.output_item.done":
            _keep(answer, event["item"])
        case "response.completed" | "response.incomplete" | "response.failed":
            _end(answer, event["type"], event["response"])
        case "error":
            raise sent_mid_stream(event)
    return ""


def _keep(answer: Answer, item: Json) -> None:
    # The API returns null fields, but rejects them as input.
    answer.message.append({key: item[key] for key in item if item[key] is not None})
    if item["type"] == "function_call":
        arguments, call_id = as_text(item.get("arguments")), str(item.get("call_id") or "")
        answer.calls.append(Draft(item["name"], arguments, call_id))


def _end(answer: Answer, kind: str, response: Json) -> None:
    usage = response.get("usage") or {}
    cache = usage.get("input_tokens_details") or {}
    answer.counts = Counts(
        count(usage.get("input_tokens")),
        count(usage.get("output_tokens")),
        count(cache.get("cached_tokens")),
        count(cache.get("cache_write_tokens")),
    )
    if kind == "response.failed":
        raise sent_mid_stream(response.get("error"))
    if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
        raise ModelError(say.DECLINED)
    cut_off = kind == "response.incomplete" or response.get("status") == "incomplete"
    answer.stop = Stop(cut_off)

"""OpenAI's Responses API, with nothing stored on its side."""

from typing import Any

from mxfleet.core.values.llm import Item, ModelItem, ResultItem, Stop, UserItem
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import Json, ToolCall
from mxfleet.core.wording import models as say
from mxfleet.llm.answer import Answer, Counts, Draft, arguments_of, as_text, count
from mxfleet.llm.errors import Fault, sent_mid_stream
from mxfleet.llm.prompt import Prompt, data_url


def body(settings: ModelSettings, prompt: Prompt) -> dict[str, Any]:
    entries = [entry for item in prompt.items for entry in _entries(item)]
    fields: dict[str, Any] = {"input": entries, "store": False}
    if prompt.system:
        fields["instructions"] = prompt.system
    if settings.max_output_tokens:
        fields["max_output_tokens"] = settings.max_output_tokens
    if prompt.tools:
        fields["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": dict(tool.parameters),
                "strict": False,  # Strict schemas cannot have optional arguments.
            }
            for tool in prompt.tools
        ]
        if not prompt.may_call:
            fields["tool_choice"] = "none"
    return fields


def _entries(item: Item) -> list[Json]:
    match item:
        case UserItem():
            parts = [{"type": "input_text", "text": item.text}] if item.text else []
            for image in item.images:
                parts.append(
                    {"type": "input_image", "image_url": data_url(image), "detail": "auto"}
                )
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
    # The IDs of the other items tie them to the reasoning that cannot go back.
    kept = (entry for entry in entries if entry["type"] != "reasoning")
    return [{key: entry[key] for key in entry if key != "id"} for entry in kept]


def _is_reference(entry: Json) -> bool:
    """Whether it is reasoning with an ID alone. That refers to a stored item, and there is none."""
    empty = not (entry.get("encrypted_content") or entry.get("content"))
    return entry["type"] == "reasoning" and empty


class Reader:
    def __init__(self, answer: Answer) -> None:
        self._answer = answer

    def __call__(self, event: Json) -> str:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                return self._answer.wrote(event["delta"])
            case str(kind) if kind.endswith(".delta"):
                self._answer.wrote(event.get("delta"))
            case "response.output_item.done":
                self._keep(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end(event["type"], event["response"])
            case "error":
                raise sent_mid_stream(event)
        return ""

    def _keep(self, item: Json) -> None:
        # The API writes nulls that it refuses to read.
        self._answer.message.append({key: item[key] for key in item if item[key] is not None})
        if item["type"] == "function_call":
            arguments, call_id = as_text(item.get("arguments")), str(item.get("call_id") or "")
            self._answer.calls.append(Draft(item["name"], arguments, call_id))

    def _end(self, kind: str, response: Json) -> None:
        usage = response.get("usage") or {}
        cache = usage.get("input_tokens_details") or {}
        self._answer.counts = Counts(
            count(usage.get("input_tokens")),
            count(usage.get("output_tokens")),
            count(cache.get("cached_tokens")),
            count(cache.get("cache_write_tokens")),
        )
        if kind == "response.failed":
            raise sent_mid_stream(response.get("error"))
        if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            raise Fault(say.DECLINED)
        cut_off = kind == "response.incomplete" or response.get("status") == "incomplete"
        self._answer.stop = Stop(cut_off)

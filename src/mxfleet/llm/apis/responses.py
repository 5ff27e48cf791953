"""OpenAI's Responses API, with nothing stored on its side."""

import json
from typing import Any

from mxfleet.core.calls import Json
from mxfleet.core.model import Item, ModelItem, ResultItem, Stop, UserItem
from mxfleet.core.settings import ModelSettings
from mxfleet.core.wording import models as say
from mxfleet.llm.answer import Answer, Counts, Draft, as_text, count
from mxfleet.llm.faults import Fault, sent_mid_stream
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
        case ModelItem():
            entries: list[Json] = [dict(part.block) for part in item.reasoning]
            if item.text:
                entries.append({"type": "message", "role": "assistant", "content": item.text})
            for call in item.calls:
                arguments = json.dumps(dict(call.arguments), ensure_ascii=False)
                named = {"call_id": call.id, "name": call.tool, "arguments": arguments}
                entries.append({"type": "function_call", **named})
            return entries
        case ResultItem():
            return [{"type": "function_call_output", "call_id": item.call.id, "output": item.text}]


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
        match item["type"]:
            case "function_call":
                arguments, call_id = as_text(item.get("arguments")), str(item.get("call_id") or "")
                self._answer.calls.append(Draft(item["name"], arguments, call_id))
            # An item with an ID alone refers to a stored one, and there is none.
            case "reasoning" if item.get("encrypted_content") or item.get("content"):
                kept = ("type", "id", "content", "encrypted_content")
                thought = {key: item[key] for key in kept if item.get(key)}
                self._answer.thoughts.append(thought | {"summary": item.get("summary") or []})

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

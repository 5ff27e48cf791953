"""Anthropic's Messages API."""

import json
from typing import Any

from mxfleet.core.llm.context_window import output_of
from mxfleet.core.values.llm import Item, ModelItem, ResultItem, Stop, UserItem
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import Json, ToolCall
from mxfleet.core.wording import models as say
from mxfleet.llm.answer import Answer, Counts, Draft, as_text, count
from mxfleet.llm.errors import ModelError, sent_mid_stream
from mxfleet.llm.prompt import Prompt, encoded
from mxfleet.llm.workarounds import applies

_CACHE_UP_TO_HERE = {"cache_control": {"type": "ephemeral"}}


def body(settings: ModelSettings, prompt: Prompt) -> dict[str, Any]:
    """Build the request body, with cache markers on the system prompt and the last block."""
    messages: list[dict[str, Any]] = []
    for item in prompt.items:
        role = "assistant" if isinstance(item, ModelItem) else "user"
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"] += _blocks(item)
    no_cache = applies(prompt.workarounds, "no parameter", "cache_control")
    cache = {} if no_cache else _CACHE_UP_TO_HERE
    messages[-1]["content"][-1] |= cache
    fields: dict[str, Any] = {"messages": messages, "max_tokens": output_of(settings)}
    if prompt.system:
        fields["system"] = [{"type": "text", "text": prompt.system} | cache]
    if prompt.tools:
        fields["tools"] = [
            {"name": t.name, "description": t.description, "input_schema": dict(t.parameters)}
            for t in prompt.tools
        ]
        if not prompt.may_call:
            fields["tool_choice"] = {"type": "none"}
    return fields


def _blocks(item: Item) -> list[dict[str, Any]]:
    text: list[dict[str, Any]] = [{"type": "text", "text": item.text}] if item.text else []
    match item:
        case UserItem():
            sources = (
                {"type": "base64", "media_type": image.media_type, "data": encoded(image)}
                for image in item.images
            )
            return [*({"type": "image", "source": source} for source in sources), *text]
        case ModelItem() if item.own:
            calls = map(_tool_use, item.calls)
            return [
                block | next(calls) if block["type"] == "tool_use" else dict(block)
                for block in item.own["message"]
                # The API rejects empty text.
                if block["type"] != "text" or block.get("text", "").strip()
            ]
        case ModelItem():
            thoughts = (dict(part.block) for part in item.reasoning)
            return [*thoughts, *text, *map(_tool_use, item.calls)]
        case ResultItem():
            result = {"tool_use_id": item.call.id, "content": item.text, "is_error": item.failed}
            return [{"type": "tool_result", **result}]


def _tool_use(call: ToolCall) -> dict[str, Any]:
    return {"type": "tool_use", "id": call.id, "name": call.tool, "input": dict(call.arguments)}


class Reader:
    """Records stream events in an `Answer`. Each call returns the event's new text."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        self._calls: dict[int, Draft] = {}
        self._blocks: dict[int, dict[str, Any]] = {}
        self._inputs: dict[int, str] = {}  # Inputs of the tools that the provider runs itself.
        self._usage: dict[str, int] = {}

    def __call__(self, event: Json) -> str:
        match event.get("type"):
            case "message_start":
                # The output count in this event is only a placeholder.
                self._count({**(event["message"].get("usage") or {}), "output_tokens": 0})
            case "content_block_start":
                return self._start(event["index"], event["content_block"])
            case "content_block_delta":
                return self._add(event["index"], event["delta"])
            case "content_block_stop" if given := self._inputs.pop(event.get("index", -1), ""):
                self._blocks[event["index"]]["input"] = json.loads(given)
            case "message_delta":
                self._count(event.get("usage") or {})
                self._stop(event["delta"].get("stop_reason"))
            case "error":
                raise sent_mid_stream(event)
        return ""

    def _start(self, index: int, block: Json) -> str:
        self._blocks[index] = dict(block)
        self._answer.message.append(self._blocks[index])
        match block["type"]:
            case "text":
                return self._answer.record(block.get("text"))
            case "tool_use":
                given = as_text(block.get("input") or None)
                self._calls[index] = Draft(block["name"], given, str(block.get("id") or ""))
                self._answer.calls.append(self._calls[index])
        return ""

    def _add(self, index: int, delta: Json) -> str:
        block = self._blocks.get(index, {})
        match delta["type"]:
            case "text_delta" | "thinking_delta" as kind:
                key = kind.removesuffix("_delta")
                piece = self._answer.record(delta[key])
                block[key] = (block.get(key) or "") + piece
                return piece if key == "text" else ""
            case "input_json_delta":
                piece = self._answer.record(delta["partial_json"])
                if index in self._calls:
                    self._calls[index].arguments += piece
                else:
                    self._inputs[index] = self._inputs.get(index, "") + piece
            case "signature_delta":
                block["signature"] = delta["signature"]
            case "citations_delta":
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        return ""

    def _count(self, usage: Json) -> None:
        self._usage |= {name: count(value) for name, value in usage.items() if count(value)}
        read = self._usage.get("cache_read_input_tokens", 0)
        written = self._usage.get("cache_creation_input_tokens", 0)
        every = self._usage.get("input_tokens", 0) + read + written
        self._answer.counts = Counts(every, self._usage.get("output_tokens", 0), read, written)

    def _stop(self, reason: str | None) -> None:
        if reason == "refusal":
            raise ModelError(say.DECLINED)
        if reason:
            self._answer.stop = Stop(reason not in ("end_turn", "tool_use", "stop_sequence"))

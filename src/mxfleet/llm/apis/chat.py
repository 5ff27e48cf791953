"""OpenAI's Chat Completions API, as the many servers that imitate it speak it."""

import json
from typing import Any

from mxfleet.core.calls import Json, ToolSpec
from mxfleet.core.model import Item, ModelItem, ResultItem, Stop, UserItem
from mxfleet.core.settings import ModelSettings
from mxfleet.core.wording import models as say
from mxfleet.llm.answer import Answer, Counts, Draft, as_text, count
from mxfleet.llm.faults import Fault, sent_mid_stream
from mxfleet.llm.prompt import Prompt, data_url

_OPENAI_ITSELF = ("api.openai.com", "openai.azure.com")


def body(settings: ModelSettings, prompt: Prompt) -> dict[str, Any]:
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    fields: dict[str, Any] = {
        "messages": [*system, *map(_message, prompt.items)],
        "stream_options": {"include_usage": True},
    }
    if settings.max_output_tokens:
        # OpenAI's newer models refuse the old name, and other servers ignore the new one.
        itself = not settings.base_url or any(host in settings.base_url for host in _OPENAI_ITSELF)
        fields["max_completion_tokens" if itself else "max_tokens"] = settings.max_output_tokens
    if prompt.tools:
        fields["tools"] = list(map(function_of, prompt.tools))
        if not prompt.may_call:
            fields["tool_choice"] = "none"
    return fields


def function_of(tool: ToolSpec) -> Json:
    named = {"name": tool.name, "description": tool.description}
    return {"type": "function", "function": {**named, "parameters": dict(tool.parameters)}}


def _message(item: Item) -> Json:
    match item:
        case UserItem():
            parts: list[Json] = [{"type": "text", "text": item.text}] if item.text else []
            parts += [{"type": "image_url", "image_url": {"url": data_url(i)}} for i in item.images]
            return {"role": "user", "content": parts if item.images else item.text}
        case ModelItem():
            message: dict[str, Any] = {"role": "assistant", "content": item.text or None}
            for part in item.reasoning:
                message |= part.block
            for call in item.calls:
                arguments = json.dumps(dict(call.arguments), ensure_ascii=False)
                function = {"name": call.tool, "arguments": arguments}
                entry = {"id": call.id, "type": "function", "function": function}
                message.setdefault("tool_calls", []).append(entry)
            return message
        case ResultItem():
            return {"role": "tool", "tool_call_id": item.call.id, "content": item.text}


class Reader:
    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        self._calls: dict[int | None, Draft] = {}  # The latest call at each index.

    def __call__(self, event: Json) -> str:
        if usage := event.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            used = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
            self._answer.counts = Counts(*used, cache_read=count(cached))
        if not event.get("choices"):
            return ""
        choice = event["choices"][0]
        delta = choice.get("delta") or {}
        for key in ("reasoning_content", "reasoning"):
            self._answer.think(key, delta.get(key))
        for part in delta.get("tool_calls") or []:
            self._add(part)
        match choice.get("finish_reason"):
            case None | "":
                pass
            case "content_filter":
                raise Fault(say.DECLINED)
            case "error" | "abort" | "insufficient_system_resource" as reason:
                raise sent_mid_stream(choice.get("error") or reason)
            case reason:
                self._answer.stop = Stop(reason in ("length", "model_length", "max_tokens"))
        return self._answer.wrote(_text(delta.get("content") or delta.get("refusal")))

    def _add(self, part: Json) -> None:
        function = part.get("function") or {}
        name, piece = function.get("name") or "", as_text(function.get("arguments"))
        call_id = str(part.get("id") or "")
        call = self._calls.get(part.get("index"))
        if call is None or _begins_another(call, name, call_id, piece):
            call = self._calls[part.get("index")] = Draft()
            self._answer.calls.append(call)
        call.name, call.id = call.name or name, call.id or call_id
        call.arguments += self._answer.wrote(piece)


def _begins_another(call: Draft, name: str, call_id: str, piece: str) -> bool:
    """Some servers give every call index 0 and no ID; others repeat the name with each piece."""
    if not (name and call.name):
        return False
    if name != call.name or (call_id and call.id and call_id != call.id):
        return True
    if call_id and not piece.strip():
        return False
    try:
        json.loads(call.arguments)
    except ValueError:
        return False
    return True


def _text(content: Any) -> str | None:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    text: str | None = content
    return text

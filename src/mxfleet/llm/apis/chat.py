"""OpenAI's Chat Completions API, including the variations of compatible servers."""

import json
from typing import Any
from urllib.parse import urlsplit

from mxfleet.core.values.llm import Item, ModelItem, ResultItem, Stop, UserItem
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import Json, ToolCall, ToolSpec
from mxfleet.core.wording import models as say
from mxfleet.llm.answer import Answer, Counts, Draft, arguments_of, as_text, count
from mxfleet.llm.errors import ModelError, sent_mid_stream
from mxfleet.llm.prompt import Prompt, data_url
from mxfleet.llm.workarounds import applies

_OPENAI_HOSTS = (".openai.com", ".azure.com", ".azure.us", ".azure.cn", ".cognitive.microsoft.com")
_REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_text", "reasoning_opaque")
_EXTRA_KEYS = ("extra_content", "provider_specific_fields")
# Gemini requires a signature on each step's first call. It accepts this placeholder for calls that
# another model made.
_PLACEHOLDER = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def body(settings: ModelSettings, prompt: Prompt) -> dict[str, Any]:
    """Build the request body."""
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    fields: dict[str, Any] = {
        "messages": [*system, *map(_message, prompt.items)],
        "stream_options": {"include_usage": True},
    }
    if applies(prompt.workarounds, "placeholder signatures"):
        for message in fields["messages"]:
            for first in message.get("tool_calls", [])[:1]:
                first.setdefault("extra_content", _PLACEHOLDER)
    if settings.max_output_tokens:
        # OpenAI's newer models refuse the old name, and other servers ignore the new one.
        host = urlsplit(settings.base_url).hostname
        new = not host or host.endswith(_OPENAI_HOSTS)
        new ^= applies(prompt.workarounds, "other token limit")
        fields["max_completion_tokens" if new else "max_tokens"] = settings.max_output_tokens
    if prompt.tools:
        fields["tools"] = list(map(function_of, prompt.tools))
        if not prompt.may_call:
            fields["tool_choice"] = "none"
    return fields


def function_of(tool: ToolSpec) -> Json:
    """Describe a tool in the format of this API."""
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
            for fields in item.own.get("message", [part.block for part in item.reasoning]):
                message |= fields
            if item.calls:
                own = message.get("tool_calls") or [{}] * len(item.calls)
                message["tool_calls"] = list(map(_tool_call, item.calls, own))
            return message
        case ResultItem():
            return {"role": "tool", "tool_call_id": item.call.id, "content": item.text}


def _tool_call(call: ToolCall, own: Json) -> Json:
    written = own.get("function", {})
    arguments = arguments_of(call, written.get("arguments"))
    function = {**written, "name": call.tool, "arguments": arguments}
    return {**own, "id": call.id, "type": "function", "function": function}


class Reader:
    """Records stream events in an `Answer`. Each call returns the event's new text."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        # The latest call at each index, with its entry in the provider's message.
        self._calls: dict[int | None, tuple[Draft, dict[str, Any]]] = {}

    def __call__(self, event: Json) -> str:
        if usage := event.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            read, written = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
            if read:  # Gemini counts reasoning tokens only in the total.
                written = max(written, count(usage.get("total_tokens")) - read)
            self._answer.counts = Counts(read, written, cache_read=count(cached))
        if not event.get("choices"):
            return ""
        choice = event["choices"][0]
        delta = choice.get("delta") or {}
        for key in _REASONING_KEYS:
            self._answer.extend(key, delta.get(key))
        self._answer.fields.update({key: delta[key] for key in _EXTRA_KEYS if delta.get(key)})
        for detail in delta.get("reasoning_details") or []:
            self._add_detail(detail)
        for part in delta.get("tool_calls") or []:
            self._add(part)
        match choice.get("finish_reason"):
            case None | "":
                pass
            case "content_filter":
                raise ModelError(say.DECLINED)
            case "error" | "abort" | "insufficient_system_resource" as reason:
                raise sent_mid_stream(choice.get("error") or reason)
            case reason:
                self._answer.stop = Stop(reason in ("length", "model_length", "max_tokens"))
        return self._answer.extend("content", _text(delta.get("content") or delta.get("refusal")))

    def _add_detail(self, piece: Json) -> None:
        """Join OpenRouter's pieces of a reasoning block, because its signature covers all of it."""
        details = self._answer.fields.setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
        same = all(last.get(name) == piece.get(name) for name in ("type", "index"))
        if key and same and not (last.get("signature") and piece.get(key)):
            text = (last.get(key) or "") + (piece.get(key) or "")
            last |= {name: value for name, value in piece.items() if value} | {key: text}
        else:
            details.append(dict(piece))

    def _add(self, part: Json) -> None:
        function = part.get("function") or {}
        name, piece = function.get("name") or "", as_text(function.get("arguments"))
        call_id = str(part.get("id") or "")
        latest = self._calls.get(part.get("index"))
        if latest is None or _begins_another(latest[0], name, call_id, piece):
            latest = self._calls[part.get("index")] = Draft(), {}
            self._answer.calls.append(latest[0])
            self._answer.fields.setdefault("tool_calls", []).append(latest[1])
        call, entry = latest
        call.name, call.id = call.name or name, call.id or call_id
        call.arguments += self._answer.record(piece)
        entry |= {key: value for key, value in part.items() if value and key != "index"}
        entry["function"] = {"name": call.name, "arguments": call.arguments}


def _begins_another(call: Draft, name: str, call_id: str, piece: str) -> bool:
    """Whether this piece starts a new call.

    Some servers give every call index 0 and no ID, and others repeat the name with each piece.
    """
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


def _text(content: Any) -> Any:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content

"""Ollama's own chat API."""

from typing import Any

from mxfleet.core.llm.context_window import context_of
from mxfleet.core.values.llm import Item, ModelItem, ResultItem, Stop, UserItem
from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import Json
from mxfleet.llm.answer import Answer, Counts, Draft, as_text, count
from mxfleet.llm.apis.chat import function_of
from mxfleet.llm.errors import sent_mid_stream
from mxfleet.llm.prompt import Prompt, encoded


def body(settings: ModelSettings, prompt: Prompt) -> dict[str, Any]:
    """Build the request body."""
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    # Without num_ctx, Ollama silently truncates the prompt to its small default.
    options = {"num_ctx": context_of(settings)}
    if settings.max_output_tokens:
        options["num_predict"] = settings.max_output_tokens
    fields = {"messages": [*system, *map(_message, prompt.items)], "options": options}
    if prompt.tools and prompt.may_call:  # Ollama cannot list tools and also forbid their use.
        fields["tools"] = list(map(function_of, prompt.tools))
    return fields


def _message(item: Item) -> Json:
    match item:
        case UserItem():
            images = {"images": list(map(encoded, item.images))} if item.images else {}
            return {"role": "user", "content": item.text, **images}
        case ModelItem():
            message: dict[str, Any] = {"role": "assistant", "content": item.text}
            for fields in item.own.get("message", [part.block for part in item.reasoning]):
                message |= fields
            for call in item.calls:
                function = {"name": call.tool, "arguments": dict(call.arguments)}
                message.setdefault("tool_calls", []).append({"id": call.id, "function": function})
            return message
        case ResultItem():
            call_named = {"tool_name": item.call.tool, "tool_call_id": item.call.id}
            return {"role": "tool", "content": item.text, **call_named}


def read(answer: Answer, event: Json) -> str:
    """Record a stream event in the answer, and return the event's new text."""
    if event.get("error"):
        raise sent_mid_stream(event)
    message = event.get("message") or {}
    answer.extend("thinking", message.get("thinking"))
    for call in message.get("tool_calls") or []:
        name, arguments = call["function"]["name"], as_text(call["function"].get("arguments"))
        answer.calls.append(Draft(name, answer.record(arguments), str(call.get("id") or "")))
    if event.get("done"):
        used = count(event.get("prompt_eval_count")), count(event.get("eval_count"))
        answer.counts = Counts(*used)
        answer.stop = Stop(event.get("done_reason") == "length")
    return answer.extend("content", message.get("content"))

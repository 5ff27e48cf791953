"""The four model APIs from the server's side: reads a request, and writes a reply as events."""

import json
import re
from dataclasses import dataclass, field
from itertools import count

from kit import model_rules

_serial = count(1)


@dataclass
class Seen:
    """One request, the same whichever API it came by."""

    body: dict
    headers: dict
    provider: str = ""
    system: str = ""
    messages: list = field(default_factory=list)  # (role, text), without the tools' results.
    tools: list = field(default_factory=list)  # Their names.
    calls: list = field(default_factory=list)  # (tool, arguments)
    results: list = field(default_factory=list)  # (tool, text)
    images: list = field(default_factory=list)  # In base64.
    _open: dict = field(default_factory=dict, repr=False)
    _ids: set = field(default_factory=set, repr=False)

    @property
    def may_call(self):
        return bool(self.tools) and self.body.get("tool_choice") not in ("none", {"type": "none"})

    @property
    def question(self):
        return next(text for role, text in reversed(self.messages) if role == "user")

    def _say(self, role, text):
        _demand(not self._open, "a call has no result right after it")
        if role == "system":
            self.system = text
        elif text:
            _demand(text.strip(), "a text is blank")
            self.messages.append((role, text))

    def _call(self, call_id, tool, arguments):
        _demand(re.fullmatch(r"[\w-]{1,40}", call_id, re.ASCII), "a call's ID is malformed")
        _demand(re.fullmatch(r"[\w-]{1,64}", tool, re.ASCII), "a tool's name is malformed")
        _demand(call_id not in self._ids, "two calls have one ID")
        _demand(isinstance(arguments, dict), "arguments are no object")
        self._ids.add(call_id)
        self._open[call_id] = tool
        self.calls.append((tool, arguments))

    def _result(self, call_id, text):
        _demand(call_id in self._open, "a result has no call")
        self.results.append((self._open.pop(call_id), text))


def _demand(condition, otherwise):
    if not condition:
        raise ValueError(otherwise)


def read(api, body, headers):
    """Raises `ValueError` for what a strict provider would reject."""
    seen = Seen(body, headers)
    seen.tools = [tool.get("function", tool)["name"] for tool in body.get("tools", [])]
    _demand(seen.tools or "tool_choice" not in body, "tool_choice needs tools")
    {"anthropic": _read_messages, "responses": _read_responses}.get(api, _read_chat)(seen, body)
    _demand(not seen._open, "a call has no result")
    _demand(seen.messages or seen.images, "there is no message")
    return seen


def _read_messages(seen, body):
    _demand("max_tokens" in body, "max_tokens is required")
    _demand(not {"temperature", "top_p", "top_k"} & set(body), "sampling cannot be set")
    _demand(body["messages"][-1]["role"] == "user", "the last message must be the user's")
    seen.system = "".join(block["text"] for block in body.get("system", []))
    for message in body["messages"]:
        _demand(message["content"], "a message is empty")
        for block in message["content"]:
            match block["type"]:
                case "text":
                    _demand(block["text"], "a text is empty")
                    seen._say(message["role"], block["text"])
                case "image":
                    seen.images.append(block["source"]["data"])
                case "tool_use":
                    seen._call(block["id"], block["name"], block["input"])
                case "tool_result":
                    seen._result(block["tool_use_id"], block["content"])


def _text_of(seen, content):
    if not isinstance(content, list):
        return content or ""
    for url in (part["image_url"] for part in content if "image_url" in part):
        seen.images.append((url if isinstance(url, str) else url["url"]).partition(",")[2])
    return "".join(part.get("text", "") for part in content)


def _read_responses(seen, body):
    seen.system = body.get("instructions", "")
    for item in body["input"]:
        match item["type"]:
            case "message":
                seen._say(item["role"], _text_of(seen, item["content"]))
            case "function_call":
                seen._call(item["call_id"], item["name"], json.loads(item["arguments"]))
            case "function_call_output":
                seen._result(item["call_id"], item["output"])


def _read_chat(seen, body):
    for message in body["messages"]:
        if message["role"] == "tool":
            seen._result(message["tool_call_id"], message["content"])
            continue
        seen._say(message["role"], _text_of(seen, message["content"]))
        seen.images += message.get("images", [])
        for call in message.get("tool_calls", []):
            arguments = call["function"]["arguments"]
            parsed = json.loads(arguments) if "type" in call else arguments
            seen._call(call["id"], call["function"]["name"], parsed)


def write(api, reply, seen):
    """The reply's events, in order."""
    text = reply.text if isinstance(reply.text, list) else re.findall(r"\s*\S+|\s+", reply.text)
    calls = [(f"call_{next(_serial)}", tool, arguments) for tool, arguments in reply.calls]
    used = reply.usage or (
        len(json.dumps(seen.body)) // 4,
        len("".join(text) + json.dumps(reply.calls)) // 4 + 1,
    )
    writers = {"anthropic": _messages, "responses": _responses, "chat": _chat, "ollama": _ollama}
    return list(writers[api](seen, reply, text, calls, *used))


def error(api, message):
    if api == "ollama":
        return {"error": message}
    return {"type": "error", "error": {"type": "api_error", "message": message}}


def framed(api, event):
    data = event if isinstance(event, str) else json.dumps(event)
    if api == "ollama":
        return f"{data}\n".encode()
    kind = event.get("type") if isinstance(event, dict) else None
    name = "" if api == "chat" else f"event: {kind or 'message'}\n"
    return f"{name}data: {data}\n\n".encode()


def _json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _halves(arguments):
    text = _json(arguments)
    return text[: len(text) // 2], text[len(text) // 2 :]


def _messages(seen, reply, text, calls, tokens_in, tokens_out):
    blocks = []
    if reply.thought:
        thought = {"type": "thinking_delta", "thinking": reply.thought}
        signature = model_rules.signature(seen.body, seen.body["messages"])
        signed = {"type": "signature_delta", "signature": signature}
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, [thought, signed]))
    if text:
        blocks.append(
            ({"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in text])
        )
    for call_id, tool, arguments in calls:
        pieces = [{"type": "input_json_delta", "partial_json": half} for half in _halves(arguments)]
        blocks.append(({"type": "tool_use", "id": call_id, "name": tool, "input": {}}, pieces))
    usage = {"input_tokens": tokens_in, "output_tokens": 1}
    yield {"type": "message_start", "message": {"role": "assistant", "usage": usage}}
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": "max_tokens" if reply.cut_off else "tool_use" if calls else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": tokens_out}}
    yield {"type": "message_stop"}


def _responses(seen, reply, text, calls, tokens_in, tokens_out):
    yield {"type": "response.created", "response": {"status": "in_progress"}}
    if reply.thought:
        item = {
            "type": "reasoning",
            "id": "rs_1",
            "summary": [],
            "encrypted_content": reply.thought,
        }
        yield {"type": "response.output_item.done", "item": item}
    yield from ({"type": "response.output_text.delta", "delta": piece} for piece in text)
    if text and calls:
        content = [{"type": "output_text", "text": "".join(text)}]
        item = {"type": "message", "role": "assistant", "content": content, "phase": "commentary"}
        yield {"type": "response.output_item.done", "item": item}
    for call_id, tool, arguments in calls:
        for half in _halves(arguments):
            yield {"type": "response.function_call_arguments.delta", "delta": half}
        item = {"call_id": call_id, "name": tool, "arguments": _json(arguments)}
        yield {"type": "response.output_item.done", "item": {"type": "function_call", **item}}
    status = "incomplete" if reply.cut_off else "completed"
    usage = {"input_tokens": tokens_in, "output_tokens": tokens_out}
    yield {"type": f"response.{status}", "response": {"status": status, "usage": usage}}


def delta(finish_reason=None, **fields):
    """One event of Chat Completions."""
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def _chat(seen, reply, text, calls, tokens_in, tokens_out):
    if reply.thought and seen.provider == "openrouter":
        for piece in (
            *({"text": half} for half in _halves(reply.thought)),
            {"signature": "sealed"},
        ):
            yield delta(reasoning_details=[{"type": "reasoning.text", "index": 0, **piece}])
    elif reply.thought:
        yield delta(reasoning_content=reply.thought)
    yield from (delta(content=piece) for piece in text)
    for index, (call_id, tool, arguments) in enumerate(calls):
        yield delta(tool_calls=[{"index": index, "id": call_id, "function": {"name": tool}}])
        if seen.provider == "gemini" and not index:
            signed = {"google": {"thought_signature": "sealed"}}
            yield delta(tool_calls=[{"index": index, "extra_content": signed}])
        for half in _halves(arguments):
            yield delta(tool_calls=[{"index": index, "function": {"arguments": half}}])
    yield delta("length" if reply.cut_off else "tool_calls" if calls else "stop")
    yield {"choices": [], "usage": {"prompt_tokens": tokens_in, "completion_tokens": tokens_out}}
    yield "[DONE]"


def _ollama(seen, reply, text, calls, tokens_in, tokens_out):
    if reply.thought:
        yield {"message": {"content": "", "thinking": reply.thought}, "done": False}
    yield from ({"message": {"content": piece}, "done": False} for piece in text)
    for _, tool, arguments in calls:
        call = {"function": {"name": tool, "arguments": arguments}}
        yield {"message": {"content": "", "tool_calls": [call]}, "done": False}
    used = {"prompt_eval_count": tokens_in, "eval_count": tokens_out}
    yield {"done": True, "done_reason": "length" if reply.cut_off else "stop", **used}

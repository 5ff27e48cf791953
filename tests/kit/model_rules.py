"""What each provider refuses, beyond the shape of a conversation. Raises `ValueError`."""

import json
import re
from hashlib import sha256

PLACEHOLDER = "skip_thought_signature_validator"
GEMINI_KEYWORDS = {"type", "description", "properties", "required", "items", "enum", "format"}


def signature(body, messages):
    """Anthropic binds a thinking block to the system prompt, the tools and earlier messages."""
    text = json.dumps([body.get("system"), body.get("tools"), messages])
    text = text.replace(', "cache_control": {"type": "ephemeral"}', "")
    return sha256(text.encode()).hexdigest()


def check(api, provider, body):
    for index, tool in enumerate(body.get("tools", [])):
        tool = tool.get("function", tool)
        schema = tool.get("input_schema") or tool["parameters"]
        where = f"Invalid schema for function '{tool['name']}'"
        if api == "anthropic":
            where = f"tools.{index}.custom.input_schema"
        elif provider == "gemini":
            where = f"tools[0].function_declarations[{index}].parameters"
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf", "not"}:
            raise ValueError(f"{where}: must be a plain object at the top level")
        _schema(api, provider, schema, where)
    for place, message in enumerate(body.get("messages", [])):
        if api == "anthropic":
            expected = signature(body, body["messages"][:place])
            if any(b.get("signature", expected) != expected for b in message["content"]):
                raise ValueError(f"messages.{place}: Invalid `signature` in `thinking` block")
        for first in message.get("tool_calls", [])[:1]:
            if provider == "gemini" and "extra_content" not in first:
                raise ValueError("Function call is missing a thought_signature")
        if not all(each.get("signature") for each in message.get("reasoning_details", [])):
            raise ValueError("Invalid `signature` in `thinking` block")
    if provider in ("openai", "azure") and api == "chat":
        if "max_tokens" in body:
            raise ValueError("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        if provider == "azure" and body.get("tools"):
            raise ValueError("Function tools are not supported here. Use /v1/responses instead.")


def _schema(api, provider, schema, where):
    properties = schema.get("properties", {})
    if api == "anthropic" and not all(re.fullmatch(r"[\w.-]{1,64}", n, re.A) for n in properties):
        raise ValueError(f"{where}.properties: Property keys should match pattern")
    if provider == "gemini" and (unknown := schema.keys() - GEMINI_KEYWORDS):
        raise ValueError(f"Unknown name {unknown} at '{where}'")
    if provider and schema.get("type") == "array" and "items" not in schema:
        raise ValueError(f"{where}: array schema missing items")
    if provider and "\\p{" in schema.get("pattern", ""):
        raise ValueError(f"{where}: is not a 'regex'")
    for inner in (*properties.values(), *filter(None, [schema.get("items")])):
        _schema(api, provider, inner, where)

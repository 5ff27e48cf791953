"""Turns the result of an MCP call into the text that a model reads."""

import json
import re

from mcp import types

from mxfleet.core.text.mask import Mask
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say
from mxfleet.tools.text import clean

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


def text_of(result: types.CallToolResult, mask: Mask, language: Language) -> str:
    """Return the result's content, then its structured content as JSON unless it is the same."""
    texts = [_block_text(each, language) for each in result.content]
    data = result.structured_content
    if data is not None and not _repeats(data, texts):
        texts.append(_dumped(data, mask))
    return "\n".join(texts)


def _dumped(data: object, mask: Mask) -> str:
    """Serialise as JSON.

    Strings with escapes are masked here, because an escaped secret would not be found later.
    """

    def masked(string: re.Match[str]) -> str:
        if "\\" not in string[0]:
            return string[0]
        return json.dumps(mask(clean(json.loads(string[0]))), ensure_ascii=False)

    return _STRING.sub(masked, json.dumps(data, ensure_ascii=False))


def _repeats(data: object, texts: list[str]) -> bool:
    values = [_parsed(text) for text in texts]
    if data in values:
        return True
    # The Python SDK wraps a result that is not an object, and sends one text per list item.
    if texts and isinstance(data, dict) and data.keys() == {"result"}:
        return data["result"] in (*texts, *values, texts, values)
    return False


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _block_text(block: types.ContentBlock, language: Language) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(name=name, uri=uri):
            return f"{name}: {uri}"
        case _:
            return say.NOT_TEXT_BODY(language)

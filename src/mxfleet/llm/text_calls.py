"""Tool calls for models without native support. They are described and parsed as text."""

import json
import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from mxfleet.core.values.llm import Item, ModelItem, Request, ResultItem, UserItem
from mxfleet.llm.answer import Draft, as_text, to_json
from mxfleet.llm.apis.chat import function_of
from mxfleet.llm.prompt import joined

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_TAG = re.compile(r"<(?=/?tool_(?:call|result))")
_FENCED = re.compile(r"```(?:json)?\s(.*)```", re.DOTALL)
_BARE_STARTS = ("{", "[{", "```json", "```\n{")
_INSTRUCTIONS = f"""You can use these tools:
{{tools}}

To use one, write this and then stop:
{_OPEN}{{{{"name": "the tool's name", "arguments": {{{{"an argument": "its value"}}}}}}}}{_CLOSE}
Its result will come in a <tool_result> block. When you need no tool, just answer."""


def as_plain_text(request: Request) -> Request:
    """Move the tools into the system prompt, and rewrite calls and results as text."""
    system = request.system
    if request.tools and request.may_call:
        tools = (to_json(function_of(tool)["function"]) for tool in request.tools)
        system = joined(system, _INSTRUCTIONS.format(tools="\n".join(tools)))
    return replace(request, system=system, current=tuple(map(_plain, request.current)), tools=())


class CallReader:
    """Passes streamed prose through, and holds back possible tool calls until the text ends."""

    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools
        self._held = ""
        self._in_prose = False

    def feed(self, piece: str) -> str:
        """Add a piece of the stream, and return the text that can be shown now."""
        held = self._held = self._held + piece
        may_be_bare_call = any(start.startswith(held[: len(start)]) for start in _BARE_STARTS)
        if may_be_bare_call and not self._in_prose:
            return ""
        cut = held.find(_OPEN)
        if cut < 0:
            partial = next(n for n in range(len(_OPEN), -1, -1) if held.endswith(_OPEN[:n]))
            cut = len(held) - partial
        self._held, self._in_prose = held[cut:], True
        return held[:cut]

    def finish(self) -> tuple[str, list[Draft]]:
        """Return the prose that was held back, and the calls."""
        if not self._in_prose and (calls := self._bare()):
            return "", calls
        prose, calls, rest = "", [], self._held
        while _OPEN in rest:
            before, _, rest = rest.partition(_OPEN)
            prose += before
            rest = rest.lstrip()
            try:
                # Decode before looking for the closing tag, because an argument may contain one.
                value, end = json.JSONDecoder().raw_decode(rest)
            except (ValueError, RecursionError):
                broken, _, rest = rest.partition(_CLOSE)
                calls.append(_broken(broken))
            else:
                calls += _drafts(value) or [_broken(rest[:end])]
                rest = rest[end:].lstrip().removeprefix(_CLOSE)
        prose += rest
        return ("" if calls and not prose.strip() else prose), calls

    def _bare(self) -> list[Draft]:
        """Parse calls without tags, which many models write. Each must name an offered tool."""
        text = self._held.strip()
        fenced = _FENCED.fullmatch(text)
        try:
            calls = _drafts(json.loads(fenced[1] if fenced else text))
        except (ValueError, RecursionError):
            return []
        return calls if all(call.name in self._tools for call in calls) else []


def _drafts(value: object) -> list[Draft]:
    entries: Iterable[object] = value if isinstance(value, list) else [value]
    drafts = []
    for entry in entries:
        if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
            return []
        arguments = entry.get("arguments", entry.get("parameters"))
        drafts.append(Draft(entry["name"], as_text(arguments)))
    return drafts


def _broken(text: str) -> Draft:
    """Make a draft that fails to parse, so that the model gets an error and can try again."""
    name = re.search(r'"name"\s*:\s*"([^"]*)"', text)
    return Draft(name[1] if name else "", _OPEN + text)


def _plain(item: Item) -> Item:
    match item:
        case UserItem():
            return item
        case ModelItem():
            calls = (to_json({"name": c.tool, "arguments": dict(c.arguments)}) for c in item.calls)
            return ModelItem(joined(item.text, *(_OPEN + call + _CLOSE for call in calls)))
        case ResultItem():
            # A result must not close its own block, nor hold a call for the model to echo.
            inside = _TAG.sub("&lt;", f"{item.call.tool}:\n{item.text}")
            return UserItem(f"<tool_result>\n{inside}\n</tool_result>")

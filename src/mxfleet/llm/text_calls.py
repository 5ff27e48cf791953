"""Tool calls for a model that has none of its own: described, replayed and parsed as text."""

import json
import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from mxfleet.core.values.llm import Item, ModelItem, Request, ResultItem, UserItem
from mxfleet.llm.answer import Draft, as_text
from mxfleet.llm.prompt import joined

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_TAG = re.compile(r"<(?=/?tool_(?:call|result))")
_FENCED = re.compile(r"```(?:json)?\s(.*)```", re.DOTALL)
_BARE_STARTS = ("{", "[{", "```json", "```\n{")
_HOW = f"""You can use these tools:
{{tools}}

To use one, write this and then stop:
{_OPEN}{{{{"name": "the tool's name", "arguments": {{{{"an argument": "its value"}}}}}}}}{_CLOSE}
Its result will come in a <tool_result> block. When you need no tool, just answer."""


def as_plain_text(request: Request) -> Request:
    system = request.system
    if request.tools and request.may_call:
        tools = (
            _json(name=tool.name, description=tool.description, parameters=dict(tool.parameters))
            for tool in request.tools
        )
        system = joined(system, _HOW.format(tools="\n".join(tools)))
    return replace(request, system=system, current=tuple(map(_plain, request.current)), tools=())


class CallReader:
    """Lets prose through as it comes, and holds back what may be a call until the text ends."""

    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools
        self._held = ""
        self._in_prose = False

    def feed(self, piece: str) -> str:
        held = self._held = self._held + piece
        if not self._in_prose and any(
            start.startswith(held[: len(start)]) for start in _BARE_STARTS
        ):
            return ""
        cut = held.find(_OPEN)
        if cut < 0:
            partial = next(n for n in range(len(_OPEN), -1, -1) if held.endswith(_OPEN[:n]))
            cut = len(held) - partial
        self._held, self._in_prose = held[cut:], True
        return held[:cut]

    def finish(self) -> tuple[str, list[Draft]]:
        """The prose that was held back, and the calls."""
        if not self._in_prose and (calls := self._bare()):
            return "", calls
        prose, calls, rest = "", [], self._held
        while _OPEN in rest:
            before, _, rest = rest.partition(_OPEN)
            prose += before
            rest = rest.lstrip()
            try:
                # Decoded before the closing tag is sought, since an argument may hold one.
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
        """Many models leave the tags out. Then only an offered tool's name makes it a call."""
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
        drafts.append(
            Draft(entry["name"], as_text(entry.get("arguments", entry.get("parameters"))))
        )
    return drafts


def _broken(text: str) -> Draft:
    """The tag keeps it from being read as arguments, so the model is told and can try again."""
    name = re.search(r'"name"\s*:\s*"([^"]*)"', text)
    return Draft(name[1] if name else "", _OPEN + text)


def _json(**fields: object) -> str:
    return json.dumps(fields, ensure_ascii=False)


def _plain(item: Item) -> Item:
    match item:
        case UserItem():
            return item
        case ModelItem():
            calls = (_json(name=call.tool, arguments=dict(call.arguments)) for call in item.calls)
            return ModelItem(joined(item.text, *(_OPEN + call + _CLOSE for call in calls)))
        case ResultItem():
            # A result must not close its own block, nor hold a call for the model to echo.
            inside = _TAG.sub("&lt;", f"{item.call.tool}:\n{item.text}")
            return UserItem(f"<tool_result>\n{inside}\n</tool_result>")

"""Turns a request into a conversation that every API accepts.

It opens with the user and does not end with the model. No message is empty, speakers take turns,
and each call has a portable name and ID, with its result right after it.
"""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from mxfleet.core.values.llm import Item, ModelItem, Request, ResultItem, UserItem
from mxfleet.core.values.messages import File
from mxfleet.core.values.tool_calls import ToolCall, ToolSpec
from mxfleet.llm.answer import claim_id
from mxfleet.llm.workarounds import Workarounds

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_GO_ON = UserItem("[go on]")


@dataclass(frozen=True)
class Prompt:
    system: str
    items: tuple[Item, ...]
    tools: tuple[ToolSpec, ...]
    may_call: bool
    workarounds: Workarounds = frozenset()


def addressed(request: Request, author: str, *, sees: bool) -> Request:
    """Leave out what this model cannot take: others' own messages, earlier turns', and images."""

    def adapt(item: Item, *, current: bool) -> Item:
        match item:
            case UserItem():
                return _with_notes(item, sees)
            case ModelItem():
                own = (part for part in item.reasoning if current and part.model == author)
                return replace(item, reasoning=tuple(own))
            case ResultItem():
                return item

    return replace(
        request,
        history=tuple(tuple(adapt(i, current=False) for i in turn) for turn in request.history),
        current=tuple(adapt(item, current=True) for item in request.current),
    )


def prompt_of(request: Request, workarounds: Workarounds = frozenset()) -> Prompt:
    """The request as a valid conversation."""
    taken: set[str] = set()
    earlier = _merged(_paired([item for turn in request.history for item in turn], taken))
    current = _merged(_paired(request.current, taken))
    if not current or not isinstance(current[0], UserItem):
        current.insert(0, UserItem("[empty message]"))
    if isinstance(current[-1], ModelItem):
        current.append(_GO_ON)
    if earlier and not isinstance(earlier[0], UserItem):
        earlier.insert(0, UserItem("[the conversation so far]"))
    if earlier and not isinstance(earlier[-1], ModelItem):
        # Merged with the question, a cancelled request would read as if it were made again.
        # It is a sentence because a small model copies a mark such as "[no reply]" as its answer.
        earlier.append(ModelItem("I have read that, and will answer your next message."))
    system = request.system if request.system.strip() else ""
    return Prompt(system, (*earlier, *current), request.tools, request.may_call, workarounds)


def encoded(image: File) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: File) -> str:
    return f"data:{image.media_type};base64,{encoded(image)}"


def joined(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def _with_notes(item: UserItem, sees: bool) -> UserItem:
    shown = tuple(i for i in item.images if sees and i.data and i.media_type in _IMAGE_TYPES)
    unseen = (image.name for image in item.images if image not in shown)
    notes = (f"[An image was attached that you cannot see: {name}]" for name in unseen)
    return UserItem(joined(item.text, *notes), shown)


def _paired(items: Sequence[Item], taken: set[str]) -> Iterator[Item]:
    for place, item in enumerate(items):
        match item:
            case UserItem() if item.text.strip() or item.images:
                yield replace(item, text=joined(item.text))
            case ModelItem() if item.text.strip() or item.calls:
                step = takewhile(lambda later: not isinstance(later, ModelItem), items[place + 1 :])
                unclaimed = [later for later in step if isinstance(later, ResultItem)]
                ids = item.own.get("ids") or [""] * len(item.calls)
                if len(ids) != len(item.calls):
                    item, ids = replace(item, reasoning=()), [""] * len(item.calls)
                pairs = zip(item.calls, ids, strict=True)
                results = [_claim_result(call, own, unclaimed, taken) for call, own in pairs]
                calls = tuple(result.call for result in results)
                yield replace(item, text=joined(item.text), calls=calls)
                yield from results


def _claim_result(
    call: ToolCall, own_id: str, unclaimed: list[ResultItem], taken: set[str]
) -> ResultItem:
    result = next((each for each in unclaimed if each.call.id == call.id), None)
    if result:
        unclaimed.remove(result)
    else:
        result = ResultItem(call, "[no result]", failed=True)
    # A model can make up any name, and an API would refuse to read it back.
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.tool)[:64] or "unnamed"
    # A provider gets its own ID back whatever its form, since some keep a signature in it.
    call_id = own_id if own_id and own_id not in taken else claim_id(call.id, taken)
    taken.add(call_id)
    portable = replace(call, tool=name, id=call_id)
    return ResultItem(portable, joined(result.text) or "[no output]", result.failed)


def _merged(items: Iterable[Item]) -> list[Item]:
    merged: list[Item] = []
    for item in items:
        match merged[-1:], item:
            case [UserItem() as last], UserItem():
                merged[-1] = UserItem(joined(last.text, item.text), last.images + item.images)
            case [ModelItem()], ModelItem() if item.own:
                merged += [_GO_ON, item]  # As when it was written, which its signature covers.
            case [ModelItem() as last], ModelItem():
                merged[-1] = replace(item, text=joined(last.text, item.text))
            case _:
                merged.append(item)
    return merged

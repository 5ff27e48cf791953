"""Turns a request into a conversation that every API accepts.

It starts with a user message and does not end with a model message. No message is empty, the roles
alternate, and each call has a portable name and ID and is directly followed by its result.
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
    """A valid conversation, ready to be put into the format of one API."""

    system: str
    items: tuple[Item, ...]
    tools: tuple[ToolSpec, ...]
    may_call: bool
    workarounds: Workarounds = frozenset()


def for_model(request: Request, author: str, *, vision: bool) -> Request:
    """Remove what this model cannot accept.

    That is other models' reasoning, reasoning from earlier turns, and images if it has no vision.
    """

    def adapt(item: Item, *, current: bool) -> Item:
        if isinstance(item, ModelItem):
            own = (part for part in item.reasoning if current and part.model == author)
            return replace(item, reasoning=tuple(own))
        return _with_notes(item, vision) if isinstance(item, UserItem) else item

    return replace(
        request,
        history=tuple(tuple(adapt(i, current=False) for i in turn) for turn in request.history),
        current=tuple(adapt(item, current=True) for item in request.current),
    )


def prompt_of(request: Request, workarounds: Workarounds = frozenset()) -> Prompt:
    """Turn the request into a valid conversation."""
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
        # If it were merged with the question, a cancelled request would look like a new one.
        # This is a sentence, because a small model would copy a marker such as "[no reply]".
        earlier.append(ModelItem("I have read that, and will answer your next message."))
    system = request.system if request.system.strip() else ""
    return Prompt(system, (*earlier, *current), request.tools, request.may_call, workarounds)


def has_images(request: Request) -> bool:
    """Whether the current turn has an image."""
    return any(isinstance(item, UserItem) and item.images for item in request.current)


def encoded(image: File) -> str:
    """Return the image in Base64."""
    return base64.b64encode(image.data).decode()


def data_url(image: File) -> str:
    """Return the image as a `data:` URL."""
    return f"data:{image.media_type};base64,{encoded(image)}"


def joined(*texts: str) -> str:
    """Join the texts that are not blank, as paragraphs."""
    return "\n\n".join(text for text in texts if text.strip())


def _with_notes(item: UserItem, vision: bool) -> UserItem:
    shown = tuple(i for i in item.images if vision and i.data and i.media_type in _IMAGE_TYPES)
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
    # A model can invent any name, and an API rejects an invalid name in the history.
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.tool)[:64] or "unnamed"
    # A provider gets its own ID back unchanged, because some store a signature in it.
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
                # The signature covers the original conversation, so restore it.
                merged += [_GO_ON, item]
            case [ModelItem() as last], ModelItem():
                merged[-1] = replace(item, text=joined(last.text, item.text))
            case _:
                merged.append(item)
    return merged

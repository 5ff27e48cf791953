"""The dashboard's decisions: from a model and a message to a new model and what is to be done."""

from dataclasses import replace
from typing import assert_never

from mxfleet.dashboard import texts
from mxfleet.dashboard.items import TABS, Choice, behind, items, key_of, position
from mxfleet.dashboard.model import (
    LOGGED,
    Done,
    Follow,
    Intent,
    Logged,
    Message,
    Model,
    Order,
    Page,
    Place,
    Pressed,
    Question,
    Quit,
    Resized,
    Snapshot,
    Steer,
    Ticked,
    Troubled,
)

Step = tuple[Model, tuple[Intent, ...]]

FILTERED: tuple[Page, ...] = ("agents", "approvals", "audit", "spend", "logs")
LONGEST_FILTER = 40
OUTCOMES = 50
_AROUND_A_LIST = 12  # Rows, at most.
_TAB_KEYS = {str(number): page for number, page in enumerate(TABS, 1)}


def update(model: Model, message: Message) -> Step:
    match message:
        case Pressed(key):
            return _followed(model, *_press(replace(model, notice=None), key))
        case Resized(width, height):
            return replace(model, width=width, height=height), ()
        case Ticked(now):
            return replace(model, now=now), ()
        case Snapshot():
            return replace(_troubled(model, Troubled("database", "")), seen=message), ()
        case Troubled():
            return _troubled(model, message), ()
        case Logged():
            return _logged(model, message), ()
        case Done():
            return _done(model, message)
    assert_never(message)


def _press(model: Model, key: str) -> Step:
    if key == "ctrl+c" or (key == "q" and not (model.typing or model.question)):
        # A restart that was left halfway would leave the fleet stopped.
        waits = bool(model.pending) and not model.leaving
        return replace(model, leaving=True, question=None), () if waits else (Quit(),)
    model = replace(model, leaving=False)
    if question := model.question:
        model = replace(model, question=None)
        return _order(model, question.order) if key in ("y", "Y") else (model, ())
    if key in ("up", "down", "pageup", "pagedown", "home", "end"):
        return _move(model, key), ()
    if model.typing:
        return _type(model, key), ()
    return _navigate(model, key) or _choose(model, key)


def _navigate(model: Model, key: str) -> Step | None:
    place, back = model.place, key in ("escape", "left", "backspace")
    if back and place.filter:
        return _here(model, replace(place, filter="")), ()
    if back:
        return replace(model, trail=model.trail[:-1] or model.trail), ()
    if key in _TAB_KEYS:
        menu = replace(model.trail[0], cursor=key)
        return replace(model, trail=(menu, Place(_TAB_KEYS[key]))), ()
    if key == "/" and place.page in FILTERED:
        return replace(model, typing=True), ()
    if key in ("?", "m"):
        title, text = ("Keys", texts.HELP) if key == "?" else ("Messages", texts.messages(model))
        below = model.trail[:-1] if place.page == "text" else model.trail
        return replace(model, trail=(*below, Place("text", title, text))), ()
    return None


def _choose(model: Model, key: str) -> Step:
    listed = items(model)
    if key == "enter" and listed:
        chosen = listed[position(model.place, listed)]
    elif found := [item for item in listed if isinstance(item, Choice) and item.key == key]:
        chosen = found[0]
    else:
        return model, ()
    if (does := behind(chosen)) is None:
        return model, ()
    model = _here(model, replace(model.place, cursor=key_of(chosen)))
    if isinstance(does, Place):
        return replace(model, trail=(*model.trail, does)), ()
    if isinstance(does, Steer) and not does.ids:
        why = f"No agent to {does.action}." if model.seen else "The agents are not known yet."
        return replace(model, notice=Done(does, why)), ()
    if warning := texts.warning(model, does):
        return replace(model, question=Question(does, warning)), ()
    return _order(model, does)


def _order(model: Model, order: Order) -> Step:
    if order in model.pending:
        return model, ()
    return replace(model, pending=(*model.pending, order)), (order,)


def _done(model: Model, done: Done) -> Step:
    pending = tuple(order for order in model.pending if order != done.order)
    outcomes = (*model.outcomes, (model.now, done))[-OUTCOMES:]
    leaving = model.leaving and not done.failed  # A failure is not to go unseen.
    model = replace(model, pending=pending, outcomes=outcomes, notice=done, leaving=leaving)
    return model, (Quit(),) if leaving and not pending else ()


def _move(model: Model, key: str) -> Model:
    place, listed = model.place, items(model)
    if not listed:
        return model
    last, page = len(listed) - 1, max(1, model.height - _AROUND_A_LIST)
    steps = {"up": -1, "down": 1, "pageup": -page, "pagedown": page, "home": -last, "end": last}
    at = min(last, max(0, position(place, listed) + steps[key]))
    follows = (place.page, at) in (("logs", last), ("audit", 0))
    return _here(model, replace(place, cursor="" if follows else key_of(listed[at])))


def _type(model: Model, key: str) -> Model:
    typed = model.place.filter
    if key in ("escape", "backspace"):
        typed = typed[:-1] if key == "backspace" else ""
    elif len(key) == 1:
        typed = (typed + key)[:LONGEST_FILTER]
    if typed != model.place.filter:
        model = _here(model, replace(model.place, filter=typed, cursor=""))
    return replace(model, typing=key not in ("enter", "escape"))


def _here(model: Model, place: Place) -> Model:
    return replace(model, trail=(*model.trail[:-1], place))


def _troubled(model: Model, message: Troubled) -> Model:
    troubles = {**model.troubles, message.source: message.why}
    return replace(model, troubles={source: why for source, why in troubles.items() if why})


def _followed(before: Model, after: Model, intents: tuple[Intent, ...]) -> Step:
    """A log is read only while it is open."""
    if _open_log(before) == (agent := _open_log(after)):
        return after, intents
    return replace(_troubled(after, Troubled("log", "")), log=()), (*intents, Follow(agent))


def _open_log(model: Model) -> str | None:
    return next((place.subject for place in model.trail if place.page == "logs"), None)


def _logged(model: Model, message: Logged) -> Model:
    if message.agent != _open_log(model):
        return model
    kept = () if message.afresh else model.log
    added = enumerate(message.lines, kept[-1][0] + 1 if kept else 0)
    return replace(_troubled(model, Troubled("log", "")), log=(*kept, *added)[-LOGGED:])

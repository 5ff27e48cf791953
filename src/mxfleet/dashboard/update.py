"""The dashboard's logic, as a pure function of the model and a message."""

from dataclasses import replace
from typing import assert_never

from mxfleet.dashboard import texts
from mxfleet.dashboard.intents import AgentAction, FollowLog, Intent, Operation, Quit, Result
from mxfleet.dashboard.items import TABS, Choice, items, key_of, position, target_of
from mxfleet.dashboard.messages import ErrorChanged, KeyPressed, LogRead, Message, Resized, Ticked
from mxfleet.dashboard.model import MAX_LOG_LINES, Model, OpenPage, Page, Question, Source
from mxfleet.dashboard.snapshot import Snapshot

Step = tuple[Model, tuple[Intent, ...]]

FILTERABLE: tuple[Page, ...] = ("agents", "approvals", "audit", "spend", "logs")
MAX_FILTER_LENGTH = 40
MAX_RESULTS = 50
_FRAME_ROWS = 12  # The most rows that the frame and the details take from a list.
_TAB_KEYS = {str(number): page for number, page in enumerate(TABS, 1)}


def update(model: Model, message: Message) -> Step:
    """Return the model after a message, and the intents that the app should start."""
    match message:
        case KeyPressed(key):
            return _sync_log(model, *_press(replace(model, notice=None), key))
        case Resized(width, height):
            return replace(model, width=width, height=height), ()
        case Ticked(now):
            return replace(model, now=now), ()
        case Snapshot():
            return replace(_set_error(model, "database", ""), snapshot=message), ()
        case ErrorChanged(source, why):
            return _set_error(model, source, why), ()
        case LogRead():
            return _add_log_lines(model, message), ()
        case Result():
            return _finish(model, message)
    assert_never(message)


def _press(model: Model, key: str) -> Step:
    if key == "ctrl+c" or (key == "q" and not (model.typing or model.question)):
        # Wait for pending operations: quitting halfway through a restart leaves the fleet stopped.
        waits = bool(model.pending) and not model.quitting
        return replace(model, quitting=True, question=None), () if waits else (Quit(),)
    model = replace(model, quitting=False)
    if question := model.question:
        model = replace(model, question=None)
        return _start(model, question.operation) if key in ("y", "Y") else (model, ())
    if key in ("up", "down", "pageup", "pagedown", "home", "end"):
        return _move(model, key), ()
    if model.typing:
        return _type(model, key), ()
    return _navigate(model, key) or _choose(model, key)


def _navigate(model: Model, key: str) -> Step | None:
    current, back = model.current, key in ("escape", "left", "backspace")
    if back and current.filter:
        return _replace_page(model, replace(current, filter="")), ()
    if back:
        return replace(model, stack=model.stack[:-1] or model.stack), ()
    if key in _TAB_KEYS:
        menu = replace(model.stack[0], cursor=key)
        return replace(model, stack=(menu, OpenPage(_TAB_KEYS[key]))), ()
    if key == "/" and current.page in FILTERABLE:
        return replace(model, typing=True), ()
    if key in ("?", "m"):
        title, text = ("Keys", texts.HELP) if key == "?" else ("Messages", texts.messages(model))
        below = model.stack[:-1] if current.page == "text" else model.stack
        return replace(model, stack=(*below, OpenPage("text", title, text))), ()
    return None


def _choose(model: Model, key: str) -> Step:
    listed = items(model)
    if key == "enter" and listed:
        chosen = listed[position(model.current, listed)]
    elif found := [item for item in listed if isinstance(item, Choice) and item.key == key]:
        chosen = found[0]
    else:
        return model, ()
    if (target := target_of(chosen)) is None:
        return model, ()
    model = _replace_page(model, replace(model.current, cursor=key_of(chosen)))
    if isinstance(target, OpenPage):
        return replace(model, stack=(*model.stack, target)), ()
    if isinstance(target, AgentAction) and not target.ids:
        why = f"No agent to {target.action}." if model.snapshot else "The agents are not known yet."
        return replace(model, notice=Result(target, why)), ()
    if confirmation := texts.confirmation(model, target):
        return replace(model, question=Question(target, confirmation)), ()
    return _start(model, target)


def _start(model: Model, operation: Operation) -> Step:
    if operation in model.pending:
        return model, ()
    return replace(model, pending=(*model.pending, operation)), (operation,)


def _finish(model: Model, result: Result) -> Step:
    pending = tuple(operation for operation in model.pending if operation != result.operation)
    results = (*model.results, (model.now, result))[-MAX_RESULTS:]
    quitting = model.quitting and not result.failed  # Stay open to show a failure.
    model = replace(model, pending=pending, results=results, notice=result, quitting=quitting)
    return model, (Quit(),) if quitting and not pending else ()


def _move(model: Model, key: str) -> Model:
    current, listed = model.current, items(model)
    if not listed:
        return model
    last, page = len(listed) - 1, max(1, model.height - _FRAME_ROWS)
    steps = {"up": -1, "down": 1, "pageup": -page, "pagedown": page, "home": -last, "end": last}
    at = min(last, max(0, position(current, listed) + steps[key]))
    follows = (current.page, at) in (("logs", last), ("audit", 0))
    return _replace_page(model, replace(current, cursor="" if follows else key_of(listed[at])))


def _type(model: Model, key: str) -> Model:
    typed = model.current.filter
    if key in ("escape", "backspace"):
        typed = typed[:-1] if key == "backspace" else ""
    elif len(key) == 1:
        typed = (typed + key)[:MAX_FILTER_LENGTH]
    if typed != model.current.filter:
        model = _replace_page(model, replace(model.current, filter=typed, cursor=""))
    return replace(model, typing=key not in ("enter", "escape"))


def _replace_page(model: Model, current: OpenPage) -> Model:
    return replace(model, stack=(*model.stack[:-1], current))


def _set_error(model: Model, source: Source, why: str) -> Model:
    return replace(model, errors={**model.errors, source: why})


def _sync_log(before: Model, after: Model, intents: tuple[Intent, ...]) -> Step:
    """Start or stop following a log when its page is opened or closed."""
    if _open_log(before) == (agent := _open_log(after)):
        return after, intents
    return replace(_set_error(after, "log", ""), log=()), (*intents, FollowLog(agent))


def _open_log(model: Model) -> str | None:
    return next((each.subject for each in model.stack if each.page == "logs"), None)


def _add_log_lines(model: Model, message: LogRead) -> Model:
    if message.agent != _open_log(model):
        return model
    kept = () if message.replaces else model.log
    added = enumerate(message.lines, kept[-1][0] + 1 if kept else 0)
    return replace(_set_error(model, "log", ""), log=(*kept, *added)[-MAX_LOG_LINES:])

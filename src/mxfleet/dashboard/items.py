"""Every page is a list with a cursor. This says what is in it, and where each item leads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import assert_never

from mxfleet.dashboard import texts
from mxfleet.dashboard.model import (
    LOGGED,
    Audited,
    Launch,
    Model,
    Order,
    Page,
    Place,
    Reload,
    Snapshot,
    Steer,
    Waiting,
)
from mxfleet.fleet.admin.control import Action
from mxfleet.fleet.admin.status import AgentView

MARGINS = 6  # The border, its padding and the cursor.
TABS: dict[Page, str] = {
    "agents": "Agents",
    "approvals": "Approvals",
    "audit": "Audit",
    "spend": "Spend",
    "logs": "Logs",
    "server": "Server",
}
_KEYS: dict[Action, str] = {"start": "s", "stop": "x", "restart": "r", "kill": "k"}


@dataclass(frozen=True)
class Choice:
    key: str  # Pressing it takes the choice.
    label: str
    does: Place | Order


@dataclass(frozen=True)
class Line:
    key: str
    text: str
    whole: str  # Before it was wrapped.


Item = Choice | AgentView | Waiting | Audited | Line


def items(model: Model) -> Sequence[Item]:
    words = model.place.filter.casefold().split()
    every = _unfiltered(model)
    return [i for i in every if all(word in _words(i) for word in words)] if words else every


def key_of(item: Item) -> str:
    match item:
        case AgentView():
            return item.id
        case Waiting():
            return item.code
        case Audited():
            return str(item.number)
    return item.key


def position(place: Place, listed: Sequence[Item]) -> int:
    """With no cursor it is where new items arrive, which in a log is the end."""
    usual = len(listed) - 1 if place.page == "logs" and not place.cursor else 0
    return next((at for at, item in enumerate(listed) if key_of(item) == place.cursor), usual)


def behind(item: Item) -> Place | Order | None:
    match item:
        case Choice():
            return item.does
        case AgentView():
            return Place("agent", item.id)
        case Waiting():
            return Place("text", f"Request {item.code}", texts.request(item))
        case Audited():
            return Place("text", f"Entry {item.number}", texts.entry(item))
    return None


def _unfiltered(model: Model) -> Sequence[Item]:
    place, seen, width = model.place, model.known, max(10, model.width - MARGINS)
    match place.page:
        case "menu":
            return [Choice(str(n), TABS[page], Place(page)) for n, page in enumerate(TABS, 1)]
        case "agents":
            return seen.agents
        case "agent":
            one = (place.subject,)
            # What is harmless comes first, for whoever presses Enter once too often.
            logs = Choice("l", "Logs", Place("logs", place.subject))
            return [logs, *(Choice(k, act.title(), Steer(act, one)) for act, k in _KEYS.items())]
        case "approvals":
            return [each for each in seen.waiting if each.expires_at > model.now]
        case "audit":
            return seen.audit
        case "spend":
            return _spenders(seen)
        case "logs":
            return [part for n, line in model.log for part in _log_lines(n, line, width)]
        case "server":
            return _server(seen)
        case "text":
            return _text_lines(place.text, width)
    assert_never(place.page)


def _spenders(seen: Snapshot) -> list[AgentView]:
    """Today's dearest first. An agent that is gone has still spent what it spent."""
    views = {name: AgentView(name, "", "stopped") for name in seen.spent}
    views |= {view.id: view for view in seen.agents}
    return sorted(views.values(), key=lambda view: (-view.usd, -view.tokens, view.id))


def _server(seen: Snapshot) -> list[Choice]:
    up = tuple(view.id for view in seen.agents if view.launcher or view.state == "starting")
    down = (view.id for view in seen.agents if view.state in ("stopped", "failed"))
    whom: dict[Action, tuple[str, ...]] = {
        "start": tuple(name for name in down if name in seen.startable),
        "stop": up,
        "restart": tuple(name for name in up if name in seen.startable),
        "kill": up,
    }
    return [
        *(Choice(k, f"{act.title()} the launcher", Launch(act)) for act, k in _KEYS.items()),
        *(
            Choice(k.upper(), f"{act.title()} all agents", Steer(act, whom[act]))
            for act, k in _KEYS.items()
        ),
        Choice("c", "Reload the configs", Reload()),
    ]


def _words(item: Item) -> str:
    match item:
        case AgentView():
            parts = [item.id, item.user_id, texts.state(item), item.launcher]
        case Waiting():
            parts = [item.code, item.agent, item.user, item.targets, item.command]
        case Audited():
            parts = [item.agent, item.event, item.result, item.user, item.target, item.command]
        case Line():
            parts = [item.whole]
        case Choice():
            parts = [item.label]
    return " ".join(parts).casefold()


@lru_cache(maxsize=2 * LOGGED)
def _log_lines(number: int, line: str, width: int) -> list[Line]:
    """What does not fit goes on below, indented."""
    first, *rest = texts.wrap(texts.log_line(line), width - 2)
    parts = [first, *(f"  {part.lstrip()}" for part in rest)]
    return [Line(f"{number}.{at}", part, line) for at, part in enumerate(parts)]


@lru_cache(maxsize=2)
def _text_lines(text: str, width: int) -> list[Line]:
    return [
        Line(f"{number}.{at}", part, line)
        for number, line in enumerate(text.split("\n"))
        for at, part in enumerate(texts.wrap(line, width))
    ]

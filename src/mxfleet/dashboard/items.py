"""The items on each page, and what selecting one does. Every page is a list with a cursor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import assert_never

from mxfleet.dashboard import texts
from mxfleet.dashboard.drawing import wrap
from mxfleet.dashboard.intents import AgentAction, LauncherAction, Operation, Reload
from mxfleet.dashboard.model import MAX_LOG_LINES, Model, OpenPage, Page
from mxfleet.dashboard.snapshot import AuditEntry, Request, Snapshot
from mxfleet.fleet.admin.control import Action
from mxfleet.fleet.admin.status import AgentView

MARGINS = 6  # Columns taken by the border, its padding and the cursor.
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
    """A menu entry, which opens a page or runs an operation."""

    key: str  # The key that selects this choice.
    label: str
    target: OpenPage | Operation


@dataclass(frozen=True)
class Line:
    """One screen line of a log or a text."""

    key: str
    text: str
    whole: str  # The whole line, before wrapping.


Item = Choice | AgentView | Request | AuditEntry | Line


def items(model: Model) -> Sequence[Item]:
    """Return the current page's items that match its filter."""
    words = model.current.filter.casefold().split()
    every = _unfiltered(model)
    return [i for i in every if all(word in _search_text(i) for word in words)] if words else every


def key_of(item: Item) -> str:
    """Return a key that identifies the item even after the list has changed."""
    match item:
        case AgentView():
            return item.id
        case Request():
            return item.code
        case AuditEntry():
            return str(item.number)
    return item.key


def position(current: OpenPage, listed: Sequence[Item]) -> int:
    """Return the selected item's index.

    With no cursor, it is where new items arrive: the end of a log, or the top of any other list.
    """
    usual = len(listed) - 1 if current.page == "logs" and not current.cursor else 0
    return next((at for at, item in enumerate(listed) if key_of(item) == current.cursor), usual)


def target_of(item: Item) -> OpenPage | Operation | None:
    """Return the page or the operation that selecting the item leads to, if any."""
    match item:
        case Choice():
            return item.target
        case AgentView():
            return OpenPage("agent", item.id)
        case Request():
            return OpenPage("text", f"Request {item.code}", texts.request(item))
        case AuditEntry():
            return OpenPage("text", f"Entry {item.number}", texts.entry(item))
    return None


def _unfiltered(model: Model) -> Sequence[Item]:
    current, snapshot, width = model.current, model.fleet, max(10, model.width - MARGINS)
    match current.page:
        case "menu":
            return [Choice(str(n), TABS[page], OpenPage(page)) for n, page in enumerate(TABS, 1)]
        case "agents":
            return snapshot.agents
        case "agent":
            one = (current.subject,)
            # The harmless choice comes first, in case someone presses Enter once too often.
            logs = Choice("l", "Logs", OpenPage("logs", current.subject))
            actions = [Choice(k, act.title(), AgentAction(act, one)) for act, k in _KEYS.items()]
            return [logs, *actions]
        case "approvals":
            return [each for each in snapshot.waiting if each.expires_at > model.now]
        case "audit":
            return snapshot.audit
        case "spend":
            return _spenders(snapshot)
        case "logs":
            return [part for n, line in model.log for part in _log_lines(n, line, width)]
        case "server":
            return _server(snapshot)
        case "text":
            return _text_lines(current.text, width)
    assert_never(current.page)


def _spenders(snapshot: Snapshot) -> list[AgentView]:
    """List agents by today's cost, highest first. Removed agents with spending are included."""
    views = {name: AgentView(name, "", "stopped") for name in snapshot.spent}
    views |= {view.id: view for view in snapshot.agents}
    return sorted(views.values(), key=lambda view: (-view.usd, -view.tokens, view.id))


def _server(snapshot: Snapshot) -> list[Choice]:
    up = tuple(view.id for view in snapshot.agents if view.launcher or view.state == "starting")
    down = (view.id for view in snapshot.agents if view.state in ("stopped", "failed"))
    agents_for: dict[Action, tuple[str, ...]] = {
        "start": tuple(name for name in down if name in snapshot.startable),
        "stop": up,
        "restart": tuple(name for name in up if name in snapshot.startable),
        "kill": up,
    }
    launcher, agents = [], []
    for act, key in _KEYS.items():
        launcher.append(Choice(key, f"{act.title()} the launcher", LauncherAction(act)))
        for_all = AgentAction(act, agents_for[act])
        agents.append(Choice(key.upper(), f"{act.title()} all agents", for_all))
    return [*launcher, *agents, Choice("c", "Reload the configs", Reload())]


def _search_text(item: Item) -> str:
    match item:
        case AgentView():
            parts = [item.id, item.user_id, texts.state(item), item.launcher]
        case Request():
            parts = [item.code, item.agent, item.user, item.targets, item.command]
        case AuditEntry():
            parts = [item.agent, item.event, item.result, item.user, item.target, item.command]
        case Line():
            parts = [item.whole]
        case Choice():
            parts = [item.label]
    return " ".join(parts).casefold()


@lru_cache(maxsize=2 * MAX_LOG_LINES)
def _log_lines(number: int, line: str, width: int) -> list[Line]:
    """Wrap a log line, indenting its continuation lines."""
    first, *rest = wrap(texts.log_line(line), width - 2)
    parts = [first, *(f"  {part.lstrip()}" for part in rest)]
    return [Line(f"{number}.{at}", part, line) for at, part in enumerate(parts)]


@lru_cache(maxsize=2)
def _text_lines(text: str, width: int) -> list[Line]:
    return [
        Line(f"{number}.{at}", part, line)
        for number, line in enumerate(text.split("\n"))
        for at, part in enumerate(wrap(line, width))
    ]

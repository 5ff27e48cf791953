"""The columns of each list, and an item's cells in them."""

from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from mxfleet.core.policy.budget import Spending
from mxfleet.core.text.units import dollars, duration
from mxfleet.dashboard import texts
from mxfleet.dashboard.drawing import (
    ACCENT,
    BAD,
    BUSY,
    GOOD,
    QUIET,
    Column,
    plain,
    short,
    sparkline,
)
from mxfleet.dashboard.items import Choice, Item, Line
from mxfleet.dashboard.model import (
    DAYS,
    MINUTES,
    Audited,
    Launch,
    Model,
    Page,
    Place,
    Reload,
    Steer,
    Waiting,
)
from mxfleet.fleet.admin.status import AgentView

_CHOICES = (Column("", 1), Column("", 21), Column("", 1, grows=1))
_LINES = (Column("", 1, grows=1),)
COLUMNS: dict[Page, tuple[Column, ...]] = {
    "menu": (Column("", 1), Column("", 11), Column("", 1, grows=1)),
    "agent": (Column("", 1), Column("", 9), Column("", 1, grows=1)),
    "server": _CHOICES,
    "logs": _LINES,
    "text": _LINES,
    "agents": (
        Column("AGENT", 10, grows=1),
        Column("STATE", 8),
        Column("UP", 7, right=True, needs=70),
        Column("ROOMS", 5, right=True, needs=88),
        Column("SYNC", 7, right=True),
        Column("QUEUE", 5, right=True),
        Column("TURNS", 5, right=True, needs=60),
        Column("ERRS", 4, right=True),
        Column("TOKENS", 6, right=True, needs=60),
        Column("COST", 9, right=True, needs=96),
        Column(" LAST HOUR", 11, needs=72),
    ),
    "approvals": (
        Column("CODE", 6),
        Column("LEFT", 7),
        Column("AGENT", 8, grows=1, needs=60),
        Column("ASKED BY", 12, grows=2),
        Column("ON", 7, grows=1),
        Column("COMMAND", 16, grows=5),
    ),
    "audit": (
        Column("TIME (UTC)", 14),
        Column("EVENT", 9),
        Column("AGENT", 7, grows=1, needs=70),
        Column("USER", 10, grows=2),
        Column("TARGET", 6, grows=1),
        Column("COMMAND", 14, grows=6),
    ),
    "spend": (
        Column("AGENT", 10, grows=1),
        Column("TOKENS", 7, right=True),
        Column("TODAY", 9, right=True),
        Column("BUDGET", 7, right=True),
        Column(f"{DAYS} DAYS", 10, right=True),
        Column(" TOKENS BY DAY", DAYS + 1, needs=64),
    ),
}
_STYLES = (
    dict.fromkeys(("running", "approved", "exit 0", "ok"), GOOD)
    | dict.fromkeys(("starting", "stopping", "requested", "expired", "denied", "cancelled"), BUSY)
    | dict.fromkeys(("stopped", "disabled", "started"), QUIET)
)
_OF_AGENT = {
    "start": "with its config as it is now",
    "stop": "once its running turns have finished",
    "restart": "stop, then start",
    "kill": "at once, in the middle of its turns",
}
_OF_LAUNCHER = {
    "start": "on this machine, in the background",
    "stop": "SIGTERM, and after 5 s SIGKILL",
    "restart": "stop, then start",
    "kill": "SIGKILL",
}


def cells(model: Model, item: Item) -> Sequence[Text | str]:
    match item:
        case Choice():
            return plain(item.key, f"bold {ACCENT}"), item.label, _about(model, item)
        case AgentView():
            return _spender(model, item) if model.place.page == "spend" else _agent(model, item)
        case Waiting():
            left = duration(item.expires_at - model.now)
            return plain(item.code, BUSY), left, item.agent, item.user, item.targets, item.command
        case Audited():
            time, event = f"{item.time[5:10]} {item.time[11:19]}", marked(item.result or item.event)
            return time, event, item.agent, item.user, item.target, item.command
        case Line():
            levels = {"level=error": BAD, "level=warning": BUSY}
            level = item.whole.partition(" ")[2].partition(" ")[0]
            return (plain(item.text, levels.get(level, "")),)


def marked(word: str) -> Text:
    """A state or an event, in its colour."""
    return plain(word, _STYLES.get(word, BAD))


def states(views: Sequence[AgentView]) -> Text:
    counts = Counter(map(texts.state, views))
    order = sorted(counts, key=lambda state: (state != "failed", state != "running", state))
    parts = (plain(f"{counts[state]} {state}", _STYLES.get(state, BAD)) for state in order)
    return Text(", ").join(parts) if views else plain("no agents", QUIET)


def summed(days: Sequence[Spending]) -> Spending:
    return Spending(*map(sum, zip(*((d.tokens, d.usd, d.unpriced) for d in days), strict=True)))


def cost(spent: Spending | AgentView) -> str:
    """A plus says that some requests had no known price."""
    return dollars(spent.usd) + "+" * bool(spent.unpriced)


def ago(seconds: float | None) -> str:
    return "-" if seconds is None else duration(seconds)


def _agent(model: Model, view: AgentView) -> Sequence[Text | str]:
    return (
        *(view.id, marked(texts.state(view)), ago(view.uptime), str(view.rooms)),
        *(ago(view.last_sync), short(view.queue), short(view.turns)),
        plain(short(view.errors), BAD if view.errors else ""),
        *(short(view.tokens), cost(view)),
        Text(" ") + sparkline(model.known.turns.get(view.id, [0] * MINUTES), 10),
    )


def _spender(model: Model, view: AgentView) -> Sequence[Text | str]:
    days = model.known.spent.get(view.id, [Spending()] * DAYS)
    limits = ((days[-1].tokens, view.budget_tokens), (days[-1].usd, view.budget_usd))
    shares = [used / limit if limit else 1 for used, limit in limits if limit is not None]
    share = max(shares, default=0)
    style = BAD if share >= 1 else BUSY if share >= 0.8 else ""
    return (
        *(view.id, short(days[-1].tokens), cost(days[-1])),
        plain(f"{int(share * 100)}%" if shares else "-", style),
        cost(summed(days)),
        Text(" ") + sparkline([day.tokens for day in days], DAYS),
    )


def _about(model: Model, choice: Choice) -> Text:
    match choice.does:
        case Place("logs", agent):
            return plain("follow them" if agent else "this machine's, as they are written", QUIET)
        case Place(page):
            return _headline(model, page) if model.seen else plain("not known yet", QUIET)
        case Steer(action) if model.place.page == "agent":
            return plain(_OF_AGENT[action], QUIET)
        case Steer(_, ids):
            return plain(texts.named(ids) or "none", QUIET)
        case Launch(action):
            return plain(_OF_LAUNCHER[action], QUIET)
        case Reload():
            return plain("apply changed, new and removed agents", QUIET)


def _headline(model: Model, page: Page) -> Text:
    seen = model.known
    if page == "agents":
        return states(seen.agents)
    if page == "approvals":
        return plain(f"{len(seen.waiting) or 'none'} waiting", BUSY if seen.waiting else QUIET)
    if page == "audit" and seen.audit:
        last = seen.audit[0]
        return Text.assemble(marked(last.result or last.event), plain(f": {last.command}"))
    if page == "audit":
        return plain("nothing yet", QUIET)
    if page == "spend":
        today = summed([days[-1] for days in seen.spent.values()])
        return plain(f"{cost(today)} and {texts.counted(today.tokens, 'token')} today")
    if not seen.launchers:
        return plain("no launcher is running; start one here", BUSY)
    memory = sum(each.rss for each in seen.launchers) / 2**20
    return plain(f"{texts.counted(len(seen.launchers), 'launcher')}, {memory:.0f} MiB")

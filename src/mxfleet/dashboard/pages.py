"""Draws a page: its list, and the text above and below it."""

from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from mxfleet.core.policy.budget import Spending
from mxfleet.core.text.command_parser import one_line
from mxfleet.core.text.units import dollars
from mxfleet.core.values.incident import State
from mxfleet.dashboard import rows, texts
from mxfleet.dashboard.drawing import fitted, paragraph, plain, row, short, sparkline
from mxfleet.dashboard.items import Item, items, position
from mxfleet.dashboard.model import Model, Page
from mxfleet.dashboard.snapshot import (
    DAYS,
    MAX_AUDIT_ENTRIES,
    MINUTES,
    AuditEntry,
    Request,
    RolloutView,
)
from mxfleet.dashboard.styles import BAD, BUSY, QUIET
from mxfleet.fleet.admin.status import AgentView, LauncherView

MIN_LIST_ROWS = 6  # Text above and below a list is cut so that the list keeps this many rows.
MAX_LISTED = 4  # How many launchers, failures or rollouts a summary shows.
MAX_COMMAND_LENGTH = 30  # Of a rollout, so that its progress stays in sight.
_BLANK = Text()
_EMPTY: dict[Page, str] = {
    "agents": "The fleet has no agents. Add one with `mxfleet new ID`.",
    "approvals": "Nothing is waiting for approval.",
    "audit": "No command has been requested yet.",
    "spend": "Nothing has been spent.",
}


def draw(model: Model, width: int, height: int) -> list[Text]:
    """Draw the current page in at most `height` lines, none wider than `width`."""
    current, listed, inner = model.current, items(model), max(1, width - 2)
    at, columns = position(current, listed), rows.COLUMNS[current.page]
    names = [plain(column.heading, "bold") for column in columns]
    headings = [row(columns, names, inner)] if columns[0].heading else []
    spare = max(0, height - len(headings) - min(MIN_LIST_ROWS, len(listed) or 1))
    above = _above(model, inner)[:spare]
    below = _below(model, listed[at], inner)[: spare - len(above)] if listed else []
    room = max(1, height - len(above) - len(headings) - len(below))
    top = max(0, min(at - room // 2, len(listed) - room))
    body = [row(columns, rows.cells(model, item), inner) for item in listed[top : top + room]]
    body = body or paragraph(_why_empty(model), inner, room, QUIET)
    lines = [*above, *headings, *body, *[_BLANK] * (room - len(body)), *below]
    cursor = len(above) + len(headings) + at - top if listed else None
    return [_margined(line, width, n == cursor) for n, line in enumerate(lines)][:height]


def _margined(line: Text, width: int, selected: bool) -> Text:
    style = "bold on #2b3a55" if selected else ""
    return fitted(Text.assemble("› " if selected else "  ", line, style=style), width)


def _why_empty(model: Model) -> str:
    current = model.current
    if current.filter:
        older = f" `mxfleet audit` has more than these last {MAX_AUDIT_ENTRIES:,}."
        return "Nothing matches the filter. Esc clears it." + older * (current.page == "audit")
    if current.page == "logs":
        return "Nothing is logged on this machine yet."
    return _EMPTY.get(current.page, "") if model.snapshot else "The fleet's state is not known yet."


def _above(model: Model, width: int) -> list[Text]:
    snapshot, current = model.fleet, model.current
    match current.page:
        case "menu":
            return [_BLANK]
        case "agent" if view := model.agent(current.subject):
            return [*_agent(model, view, width), _BLANK]
        case "agent":
            return [plain("The fleet no longer has this agent.", BUSY), _BLANK]
        case "spend" if model.snapshot:
            return [*_fleet_spend(model, width), _BLANK]
        case "server":
            lines = [_launcher(each) for each in snapshot.launchers[:MAX_LISTED]]
            if more := snapshot.launchers[MAX_LISTED:]:
                lines.append(plain(f"and {len(more)} more: see `mxfleet stats`", QUIET))
            if model.snapshot and not any(each.local for each in snapshot.launchers):
                lines.append(plain("No launcher is running on this machine.", BUSY))
            return [*lines, rows.states(snapshot.agents) if model.snapshot else _BLANK, _BLANK]
        case "logs":
            view = model.agent(current.subject)
            others = [each for each in snapshot.launchers if not each.local]
            hosts = {each.host for each in others if not view or view.launcher == each.name}
            note = f"This machine's log only. Run `mxfleet logs` on {', '.join(sorted(hosts))} too."
            return paragraph(note, width, 2, BUSY) if hosts else []
    return []


def _below(model: Model, item: Item, width: int) -> list[Text]:
    """Draw details of the selected item. Their height is fixed, so that the list does not move."""
    match item:
        case AgentView() if model.current.page == "spend":
            unpriced = f"+ leaves out {texts.counted(item.unpriced, 'request')} with no known price"
            lines = [plain(_today(item)), plain(unpriced * bool(item.unpriced), QUIET), _BLANK]
        case AgentView():
            reason = paragraph(item.reason, width, 2, BAD if item.state == "failed" else BUSY)
            lines = [_identity(model, item), *reason]
        case Request():
            needs = plain(f"Needs {item.missing} of {item.approvers}")
            lines = [plain(item.command, "bold"), needs, plain(texts.how_to_approve(item), BUSY)]
        case AuditEntry():
            who = " · ".join(filter(None, [item.user, item.agent, item.target]))
            why = dict(item.more).get("Reason", "")
            lines = [plain(item.command, "bold"), plain(who), plain(why, BUSY)]
        case _ if model.current.page == "menu" and model.snapshot:
            return _summary(model, width)
        case _:
            return []
    return [plain("─" * width, QUIET), *lines, _BLANK][:4]


def _agent(model: Model, view: AgentView, width: int) -> list[Text]:
    up = "" if view.uptime is None else f" for {rows.ago(view.uptime)}"
    synced = "" if view.last_sync is None else f" · last sync {rows.ago(view.last_sync)} ago"
    counts = f"Queue {view.queue:,} · turns {view.turns:,} · errors {view.errors:,}"
    outbox = f"Outbox {view.outbox:,} · oldest {rows.ago(view.outbox_age)}"
    style = BAD if view.state == "failed" else BUSY
    return [
        rows.coloured(texts.state(view)) + plain(up),
        *(paragraph(view.reason, width, 4, style) if view.reason else []),
        _identity(model, view),
        plain(counts + synced),
        *([plain(outbox, BUSY)] if view.outbox else []),
        *_alerts(model, [view.id]),
        plain(_today(view)),
        _BLANK,
        *_traffic(model.fleet.turns.get(view.id, [0] * MINUTES), width),
    ]


def _identity(model: Model, view: AgentView) -> Text:
    where = f"on {view.launcher}" if view.launcher and model.fleet.shared else ""
    rooms = texts.counted(view.rooms, "room") if view.launcher else ""
    return plain(" · ".join(filter(None, [view.user_id, rooms, where])))


def _today(view: AgentView) -> str:
    tokens = "" if view.budget_tokens is None else f" of {view.budget_tokens:,}"
    usd = "" if view.budget_usd is None else f" of {dollars(view.budget_usd)}"
    return f"Today: {view.tokens:,}{tokens} tokens, {rows.cost(view)}{usd}"


def _traffic(turns: Sequence[int], width: int) -> list[Text]:
    total = f"{texts.counted(sum(turns), 'turn')} in the last hour"
    total += f", at most {max(turns):,} a minute" * any(turns)
    return [plain(total, QUIET), sparkline(turns, min(width, MINUTES))]


def _summary(model: Model, width: int) -> list[Text]:
    failures = texts.failures(model)
    lines = _alerts(model, list(model.fleet.alerts))
    lines += [plain(why, BAD) for why in failures[:MAX_LISTED]]
    if more := failures[MAX_LISTED:]:
        lines.append(plain(f"and {len(more)} more: press m", BAD))
    rollouts = model.fleet.rollouts
    lines += [_rollout(each) for each in rollouts[:MAX_LISTED]]
    if others := rollouts[MAX_LISTED:]:
        lines.append(plain(f"and {texts.counted(len(others), 'more rollout')}", QUIET))
    minutes = zip([0] * MINUTES, *model.fleet.turns.values(), strict=True)
    return [_BLANK, *lines, _BLANK, *_traffic([sum(each) for each in minutes], width)]


def _alerts(model: Model, agents: Sequence[str]) -> list[Text]:
    """Draw one line that counts these agents' open alerts, if they have any."""
    found = {name: +Counter(model.fleet.alerts.get(name, {})) for name in agents}
    if not (counts := sum(found.values(), Counter[State]())):
        return []
    styles: dict[State, str] = {"firing": BAD, "acknowledged": BUSY, "silenced": QUIET}
    parts = [
        plain(f"{counts[s]:,} {s}", style if counts[s] else QUIET) for s, style in styles.items()
    ]
    whose = f" · {texts.named(tuple(filter(found.get, found)))}" * (len(agents) > 1)
    total = plain(f"{texts.counted(counts.total(), 'open alert')}: ", "bold")
    return [total + Text(", ").join(parts) + plain(whose, QUIET)]


def _rollout(view: RolloutView) -> Text:
    command = one_line(view.command, MAX_COMMAND_LENGTH)
    facts = " · ".join(filter(None, [f"{view.agent}: {command}", view.progress, view.control]))
    state = plain(f"{view.state:8}", BUSY if view.state == "running" else BAD)
    return state + plain(f"{texts.clock(view.since)[:5]} ", QUIET) + plain(facts)


def _fleet_spend(model: Model, width: int) -> list[Text]:
    every = zip([Spending()] * DAYS, *model.fleet.spent.values(), strict=True)
    days = [rows.summed(day) for day in every]
    whole, bars = rows.summed(days), DAYS * (2 if width >= 72 else 1)
    figures: dict[str, tuple[Sequence[float], str, str]] = {
        "Tokens": ([day.tokens for day in days], short(days[-1].tokens), short(whole.tokens)),
        "Cost": ([day.usd for day in days], rows.cost(days[-1]), rows.cost(whole)),
    }
    return [
        plain(f"{name:7}") + sparkline(values, bars) + plain(f" {now} today, {sum_} in {DAYS} days")
        for name, (values, now, sum_) in figures.items()
    ]


def _launcher(view: LauncherView) -> Text:
    name = f"This machine, PID {view.pid}" if view.local else view.name
    if view.trouble:
        return plain(f"{name}: {view.trouble}", BAD)
    figures = f"up {rows.ago(view.uptime)}, RSS {view.rss / 2**20:.0f} MiB, CPU {view.cpu:.1f}%"
    return plain(name, "bold") + plain(f": {figures}, {texts.counted(view.agents, 'agent')}")

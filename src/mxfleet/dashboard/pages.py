"""What a page shows above, in and below its list."""

from collections.abc import Sequence

from rich.text import Text

from mxfleet.core.policy.budget import Spending
from mxfleet.core.text.units import dollars
from mxfleet.dashboard import rows, texts
from mxfleet.dashboard.drawing import (
    BAD,
    BUSY,
    LONGEST,
    QUIET,
    fitted,
    plain,
    row,
    short,
    sparkline,
)
from mxfleet.dashboard.items import Item, items, position
from mxfleet.dashboard.model import AUDITED, DAYS, MINUTES, Audited, Model, Page, Waiting
from mxfleet.fleet.admin.status import AgentView, LauncherView

LEAST_ROWS = 6  # What surrounds a list gives way to these.
LISTED = 4  # Launchers, or failures.
_BLANK = Text()
_EMPTY: dict[Page, str] = {
    "agents": "The fleet has no agents. Add one with `mxfleet new ID`.",
    "approvals": "Nothing waits for approval.",
    "audit": "No command has been asked for yet.",
    "spend": "Nothing has been spent.",
}


def draw(model: Model, width: int, height: int) -> list[Text]:
    """At most `height` lines, none wider than `width`."""
    place, listed, inner = model.place, items(model), max(1, width - 2)
    at, columns = position(place, listed), rows.COLUMNS[place.page]
    heads = [row(columns, [plain(c.head, "bold") for c in columns], inner)] * bool(columns[0].head)
    spare = max(0, height - len(heads) - min(LEAST_ROWS, len(listed) or 1))
    above = _above(model, inner)[:spare]
    below = _below(model, listed[at], inner)[: spare - len(above)] if listed else []
    room = max(1, height - len(above) - len(heads) - len(below))
    top = max(0, min(at - room // 2, len(listed) - room))
    body = [row(columns, rows.cells(model, item), inner) for item in listed[top : top + room]]
    body = body or paragraph(_why_empty(model), inner, room, QUIET)
    lines = [*above, *heads, *body, *[_BLANK] * (room - len(body)), *below]
    cursor = len(above) + len(heads) + at - top if listed else None
    return [_margined(line, width, n == cursor) for n, line in enumerate(lines)][:height]


def paragraph(text: str, width: int, most: int, style: str = "") -> list[Text]:
    lines = [part for line in text[:LONGEST].split("\n") for part in texts.wrap(line, width)]
    if len(lines) > most:
        lines[most - 1 :] = [f"{lines[most - 1]}…"]
    return [fitted(plain(line.lstrip(), style), width) for line in lines]


def _margined(line: Text, width: int, selected: bool) -> Text:
    style = "bold on #2b3a55" if selected else ""
    return fitted(Text.assemble("› " if selected else "  ", line, style=style), width)


def _why_empty(model: Model) -> str:
    place = model.place
    if place.filter:
        older = f" `mxfleet audit` has more than these last {AUDITED:,}." * (place.page == "audit")
        return f"Nothing matches the filter. Esc clears it.{older}"
    if place.page == "logs":
        return "Nothing is logged on this machine yet."
    return _EMPTY.get(place.page, "") if model.seen else "The fleet's state is not known yet."


def _above(model: Model, width: int) -> list[Text]:
    seen, place = model.known, model.place
    match place.page:
        case "menu":
            return [_BLANK]
        case "agent" if view := model.agent(place.subject):
            return [*_agent(model, view, width), _BLANK]
        case "agent":
            return [plain("The fleet no longer has this agent.", BUSY), _BLANK]
        case "spend" if model.seen:
            return [*_fleet_spend(model, width), _BLANK]
        case "server":
            lines = [_launcher(each) for each in seen.launchers[:LISTED]]
            if more := seen.launchers[LISTED:]:
                lines.append(plain(f"and {len(more)} more: see `mxfleet stats`", QUIET))
            if model.seen and not any(each.local for each in seen.launchers):
                lines.append(plain("No launcher is running on this machine.", BUSY))
            return [*lines, rows.states(seen.agents) if model.seen else _BLANK, _BLANK]
        case "logs":
            view = model.agent(place.subject)
            others = [each for each in seen.launchers if not each.local]
            hosts = {each.host for each in others if not view or view.launcher == each.name}
            note = f"This machine's log only. Run `mxfleet logs` on {', '.join(sorted(hosts))} too."
            return paragraph(note, width, 2, BUSY) if hosts else []
    return []


def _below(model: Model, item: Item, width: int) -> list[Text]:
    """Always as many lines for a page, so that its list stands still."""
    match item:
        case AgentView() if model.place.page == "spend":
            unpriced = f"+ leaves out {texts.counted(item.unpriced, 'request')} with no known price"
            lines = [plain(_today(item)), plain(unpriced * bool(item.unpriced), QUIET), _BLANK]
        case AgentView():
            reason = paragraph(item.reason, width, 2, BAD if item.state == "failed" else BUSY)
            lines = [_identity(model, item), *reason]
        case Waiting():
            needs = plain(f"Needs {item.missing} of {item.approvers}")
            lines = [plain(item.command, "bold"), needs, plain(texts.how_to_settle(item), BUSY)]
        case Audited():
            who = " · ".join(filter(None, [item.user, item.agent, item.target]))
            why = dict(item.more).get("Reason", "")
            lines = [plain(item.command, "bold"), plain(who), plain(why, BUSY)]
        case _ if model.place.page == "menu" and model.seen:
            return _at_a_glance(model, width)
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
        rows.marked(texts.state(view)) + plain(up),
        *(paragraph(view.reason, width, 4, style) if view.reason else []),
        _identity(model, view),
        plain(counts + synced),
        *([plain(outbox, BUSY)] if view.outbox else []),
        plain(_today(view)),
        _BLANK,
        *_traffic(model.known.turns.get(view.id, [0] * MINUTES), width),
    ]


def _identity(model: Model, view: AgentView) -> Text:
    where = f"on {view.launcher}" if view.launcher and model.known.shared else ""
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


def _at_a_glance(model: Model, width: int) -> list[Text]:
    failures = texts.failures(model)
    lines = [plain(why, BAD) for why in failures[:LISTED]]
    if more := failures[LISTED:]:
        lines.append(plain(f"and {len(more)} more: press m", BAD))
    minutes = zip([0] * MINUTES, *model.known.turns.values(), strict=True)
    return [_BLANK, *lines, _BLANK, *_traffic([sum(each) for each in minutes], width)]


def _fleet_spend(model: Model, width: int) -> list[Text]:
    every = zip([Spending()] * DAYS, *model.known.spent.values(), strict=True)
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

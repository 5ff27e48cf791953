"""What stands around every page: the tabs, alerts, the last outcome and the keys."""

from rich.text import Text

from mxfleet.dashboard import rows, texts
from mxfleet.dashboard.drawing import ACCENT, BAD, BUSY, GOOD, fitted, plain
from mxfleet.dashboard.items import TABS, items, position
from mxfleet.dashboard.model import Model
from mxfleet.dashboard.pages import paragraph
from mxfleet.dashboard.update import FILTERED

_ANSWERS = [("y", "yes"), ("any other key", "no")]


def tabs(model: Model) -> Text:
    line, opened = plain(" mxfleet ", "bold"), [place.page for place in model.trail[1:2]]
    for number, (page, name) in enumerate(TABS.items(), 1):
        waiting = len(model.known.waiting) if page == "approvals" else 0
        tab = (
            plain(f" {number} ", ACCENT)
            + plain(name)
            + plain(f" ({waiting})" * bool(waiting), BUSY)
        )
        line += plain(f"{tab.plain} ", f"reverse {ACCENT}") if page in opened else tab + plain(" ")
    return fitted(line, model.width)


def title(model: Model) -> Text:
    place = model.place
    name = {"menu": "Main menu", "approvals": "Waiting approvals", "audit": "Audit trail"}
    if place.page == "agents" and model.seen:
        return plain("Agents: ", "bold") + rows.states(model.known.agents)
    if place.page == "logs" and place.subject:
        return plain(f"Logs of {place.subject}", "bold")
    return plain(place.subject or name.get(place.page, place.page.title()), "bold")


def subtitle(model: Model) -> Text:
    place, listed = model.place, items(model)
    parts = [f"/{place.filter}"] if place.filter else []
    if place.page == "logs":
        parts.append("paused; End follows" if place.cursor else "following")
    elif listed and place.page in (*FILTERED, "text"):
        parts.append(f"{position(place, listed) + 1} of {len(listed)}")
    return plain(" · ".join(parts))


def alerts(model: Model) -> list[Text]:
    width, found = max(1, model.width - 2), texts.troubles(model)
    lines = [line for why in found for line in paragraph(why, width, 3 - min(2, len(found) - 1))]
    if (problems := model.known.problems) and not found:
        count = texts.counted(len(problems), "problem")
        lines.append(fitted(plain(f"{count} in the configs (press m): {problems[0]}"), width))
    return lines


def notice(model: Model) -> list[Text]:
    width, lines = max(1, model.width - 2), []
    if done := model.notice:
        lines = paragraph(done.text, width, 3, BAD if done.failed else GOOD)
    if model.pending:
        busy = "; ".join(map(texts.doing, model.pending))
        after = " Quitting after that; q quits now." * model.leaving
        lines.append(fitted(plain(f"{busy}…{after}", BUSY), width))
    return lines


def question(model: Model) -> Text:
    if not model.question:
        return Text()
    asked, _, why = model.question.text.partition("\n")
    return Text("\n\n").join([plain(asked, "bold"), plain(why), _hints(_ANSWERS)])


def keys(model: Model) -> Text:
    page = model.place.page
    if model.question:
        return plain(" ") + _hints(_ANSWERS)
    if model.typing:
        typed = plain(f" /{model.place.filter}▏  ", "bold")
        return typed + _hints([("Enter", "keep"), ("Esc", "clear")])
    hints = [("↑↓", "move")]
    hints += [("Enter", "select")] * (page not in ("logs", "text"))
    hints += [("/", "filter")] * (page in FILTERED) + [("Esc", "back")] * (page != "menu")
    return plain(" ") + _hints([*hints, ("m", "messages"), ("?", "keys"), ("q", "quit")])


def _hints(hints: list[tuple[str, str]]) -> Text:
    return Text("  ").join(plain(key, f"bold {ACCENT}") + plain(f" {does}") for key, does in hints)

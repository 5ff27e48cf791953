"""The dashboard's sentences."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from rich.cells import chop_cells

from mxfleet.core.text.command_parser import visible
from mxfleet.core.text.units import duration
from mxfleet.dashboard.model import Audited, Launch, Model, Order, Reload, Steer, Waiting
from mxfleet.fleet.admin.status import AgentView

NAMED = 3

HELP = """\
Anywhere
  1 to 6       go to that screen
  ↑ ↓          move; so do PgUp, PgDn, Home and End
  Enter        open or do what is selected
  Esc          clear the filter, or go back
  /            filter a list or a log by words
  m            messages: what is wrong, and how each action ended
  q            quit, which leaves the fleet running

On an agent's screen
  s x r k      start, stop, restart or kill it
  l            its logs

On the server's screen
  s x r k      start, stop, restart or kill this machine's launcher
  S X R K      the same for all agents, wherever they run
  c            reload the configs

Times and days are in UTC."""


def wrap(line: str, width: int) -> list[str]:
    """Every space is kept, since the line may be a command."""
    parts = textwrap.wrap(visible(line), width, drop_whitespace=False, break_on_hyphens=False)
    return [piece for part in parts for piece in chop_cells(part, width)] or [""]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def clock(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%H:%M:%S}"


def state(view: AgentView) -> str:
    return "stopping" if view.stopping else view.state


def named(ids: Sequence[str]) -> str:
    return ", ".join(ids) if len(ids) <= NAMED else counted(len(ids), "agent")


def doing(order: Order) -> str:
    if isinstance(order, Reload):
        return "Reloading the configs"
    verb = "Stopping" if order.action == "stop" else f"{order.action.title()}ing"
    return f"{verb} {named(order.ids) if isinstance(order, Steer) else 'the launcher'}"


def warning(model: Model, order: Order) -> str:
    """The question before a kill, and before whatever else reaches a whole fleet."""
    cut_off = "A command that is cut off will be reported as Outcome unknown."
    held = "An agent stays stopped until it is started again."
    seen = model.known
    # On a shared database, this may be a laptop that was never meant to run agents.
    absent = seen.shared and not any(each.local for each in seen.launchers)
    here = "Start a launcher on this machine?"
    match order:
        case Steer("kill", ids):
            return f"Kill {named(ids)}?\nRunning turns end at once. {cut_off} {held}"
        case Steer("start" | "restart") if absent and not seen.launchers:
            return f"{here}\nNone is running anywhere, so the agents would run here."
        case Launch("start" | "restart") if absent and seen.launchers:
            already = f"The fleet has {counted(len(seen.launchers), 'launcher')} elsewhere."
            return f"{here}\n{already} This one would run agents too."
        case Steer("stop", ids) if model.place.page == "server":
            return f"Stop {named(ids)}?\n{held}"
        case Steer("restart", ids) if model.place.page == "server":
            return f"Restart {named(ids)}?\nRunning turns finish first."
        case Launch("kill"):
            return f"Kill the launcher on this machine?\nAll its agents end at once. {cut_off}"
        case Launch("stop" | "restart" as action):
            return f"{action.title()} the launcher on this machine?\nAll its agents go with it."
    return ""


def troubles(model: Model) -> list[str]:
    """What keeps the dashboard from seeing the fleet as it is."""
    found, age = [], model.now - model.known.at
    if model.stale:
        why = model.troubles.get("database", "the database is slow to answer")
        found.append(f"Not live, {duration(max(0, age))} old: {why}" if model.seen else why)
    if why := model.troubles.get("config", ""):
        found.append(f"The config is broken: {why}")
    if why := model.troubles.get("log", ""):
        found.append(why)
    return found


def failures(model: Model) -> list[str]:
    found = [f"{each.name}: {each.trouble}" for each in model.known.launchers if each.trouble]
    return found + [f"{v.id}: {v.reason}" for v in model.known.agents if v.state == "failed"]


def messages(model: Model) -> str:
    told = {view.reason for view in model.known.agents}
    wrong = [*troubles(model), *failures(model)]
    wrong += [problem for problem in model.known.problems if problem not in told]
    ended = [f"{clock(time)} {done.text}" for time, done in reversed(model.outcomes)]
    return "\n".join([*(wrong or ["Nothing is wrong."]), "", *ended]).rstrip()


def how_to_settle(each: Waiting) -> str:
    return f"Send !approve {each.code} or !deny {each.code} in the room where it was asked."


def request(each: Waiting) -> str:
    facts = [
        ("Agent", each.agent),
        ("Asked by", f"the model, for {each.user}" if each.by_model else each.user),
        ("Room", each.room),
        ("On", each.targets),
        ("Needs", f"{each.missing} of {each.approvers}"),
        ("Agreed", each.agreed),
        ("Expires", f"{clock(each.expires_at)} UTC"),
        ("Command", each.command),
    ]
    diff = [f"│ {line}" for line in each.diff.expandtabs(4).split("\n") if each.diff]
    return "\n".join([how_to_settle(each), "", *_facts(facts), *diff])


def entry(each: Audited) -> str:
    facts = [("Time", each.time), ("Agent", each.agent), ("Event", each.event)]
    facts += [("Result", each.result), ("User", each.user), ("Target", each.target)]
    return "\n".join(_facts([*facts, *each.more, ("Command", each.command)]))


def log_line(line: str) -> str:
    opening = r"^time=\d{4}-(\S{5})T(\S{8})\S* level=(\w+) (?:agent=(\S+ ))?event="
    return re.sub(opening, r"\1 \2 \3 \4", line)


def _facts(facts: Iterable[tuple[str, str]]) -> list[str]:
    """A line break in a value is spelled out, or it could pass for another fact."""
    return [f"{name:10}{visible(value)}" for name, value in facts if value]

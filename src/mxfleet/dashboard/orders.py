"""Carries out an order through the operations that the commands use, and says how it ended."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from mxfleet.config import Fleet
from mxfleet.dashboard import texts
from mxfleet.dashboard.model import Done, Launch, Order, Steer
from mxfleet.fleet.admin import control, daemon
from mxfleet.fleet.admin.status import AgentView
from mxfleet.store.database import open_database

_ENDINGS: dict[daemon.Ending, str] = {
    "absent": "No launcher is running on this machine.",
    "stopped": "The launcher has stopped.",
    "killed": "The launcher was killed. Its turns go on when it is started again.",
}


async def carry_out(
    order: Order, folder: Path, last: Fleet | None, read: Callable[[], Awaitable[Fleet]]
) -> Done:
    """Only what starts something needs the configs as they are now: no typo prevents a stop."""
    if isinstance(order, Launch):
        return Done(order, await _launch(order.action, folder))
    ends = isinstance(order, Steer) and order.action in ("stop", "kill")
    fleet = last if last and ends else await read()
    async with open_database(fleet.data, fleet.postgres) as database:
        if isinstance(order, Steer):
            return _steered(order, await control.steer(fleet, database, order.action, order.ids))
        problems = await control.reload(fleet, database)
    if problems:
        return Done(order, "\n".join(["Reloaded, except for:", *problems]), failed=True)
    return Done(order, "Reloaded.")


async def _launch(action: control.Action, folder: Path) -> str:
    match action:
        case "start":
            return f"The launcher is running, with PID {await daemon.start_launcher(folder)}."
        case "restart":
            return f"The launcher is running, with PID {await daemon.restart_launcher(folder)}."
        case "stop":
            return _ENDINGS[await daemon.stop_launcher(folder / "data")]
        case "kill":
            return _ENDINGS[await daemon.kill_launcher(folder / "data")]


def _steered(order: Steer, views: Sequence[AgentView]) -> Done:
    grouped = defaultdict(list)
    for view in views:
        grouped[texts.state(view)].append(view.id)
    summary = "; ".join(f"{texts.named(ids)}: {state}" for state, ids in grouped.items())
    starts = order.action in ("start", "restart")
    down = [view for view in views if starts and view.state not in ("running", "starting")]
    reasons = [view.reason if len(views) == 1 else f"{view.id}: {view.reason}" for view in down]
    return Done(order, "\n".join([summary, *reasons]), failed=bool(down))

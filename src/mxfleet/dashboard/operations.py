"""Runs the dashboard's operations with the same functions as the CLI, and describes the result."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from mxfleet.config import Fleet
from mxfleet.dashboard import texts
from mxfleet.dashboard.intents import AgentAction, LauncherAction, Operation, Result
from mxfleet.fleet.admin import control, daemon
from mxfleet.fleet.admin.status import AgentView
from mxfleet.store.database import open_database


async def execute(
    operation: Operation, folder: Path, last: Fleet | None, read: Callable[[], Awaitable[Fleet]]
) -> Result:
    """Run an operation and describe its result.

    Stop and kill use the `last` configs that loaded, so that a typo in a config never prevents a
    stop.
    """
    if isinstance(operation, LauncherAction):
        return Result(operation, await _control_launcher(operation.action, folder))
    ends = isinstance(operation, AgentAction) and operation.action in ("stop", "kill")
    fleet = last if last and ends else await read()
    async with open_database(fleet.data, fleet.postgres) as database:
        if isinstance(operation, AgentAction):
            views = await control.apply_action(fleet, database, operation.action, operation.ids)
            return _agent_result(operation, views)
        changes, problems = await control.reload(fleet, database)
    if problems:
        lines = ["Reloaded, except for:", *problems, *changes]
        return Result(operation, "\n".join(lines), failed=True)
    return Result(operation, "\n".join(["Reloaded.", *changes]))


async def _control_launcher(action: control.Action, folder: Path) -> str:
    if action in ("start", "restart"):
        start = daemon.start_launcher if action == "start" else daemon.restart_launcher
        return f"The launcher is running, with PID {await start(folder)}."
    return await daemon.end_launcher(folder / "data", kill=action == "kill")


def _agent_result(operation: AgentAction, views: Sequence[AgentView]) -> Result:
    grouped = defaultdict(list)
    for view in views:
        grouped[texts.state(view)].append(view.id)
    summary = "; ".join(f"{texts.named(ids)}: {state}" for state, ids in grouped.items())
    starts = operation.action in ("start", "restart")
    down = [view for view in views if starts and view.state not in ("running", "starting")]
    reasons = [view.reason if len(views) == 1 else f"{view.id}: {view.reason}" for view in down]
    return Result(operation, "\n".join([summary, *reasons]), failed=bool(down))

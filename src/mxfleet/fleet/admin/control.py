"""Starts, stops and reloads agents, from any machine.

Each operation stores a control request and waits for the launchers to acknowledge it.
"""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Literal

from mxfleet.config import ConfigError, Fleet
from mxfleet.config.disabling import disable
from mxfleet.fleet.admin.daemon import start_launcher
from mxfleet.fleet.admin.errors import ControlError
from mxfleet.fleet.admin.status import AgentView, live_reports, overview
from mxfleet.fleet.assembly import roster
from mxfleet.fleet.process.lock import is_locked
from mxfleet.store import control_requests
from mxfleet.store.database import Database
from mxfleet.store.heartbeats import LauncherHeartbeat

Action = Literal["start", "stop", "restart", "kill"]
_Pending = Callable[[AgentView], bool]

POLL_INTERVAL = 0.05
ACK_TIMEOUT = 30.0  # Longer than a launcher's timeout for reading the configs.
START_TIMEOUT = 10.0
STOP_TIMEOUT = 1.0  # A turn that needs longer finishes after the command has returned.
KILL_TIMEOUT = 5.0


async def apply_action(
    fleet: Fleet, database: Database, action: Action, ids: Sequence[str]
) -> list[AgentView]:
    """Apply the action to the agents, and return their state afterwards.

    A start or a restart also starts a launcher if none is running.
    """
    ids, starts = list(dict.fromkeys(ids)), action in ("start", "restart")
    await _require_known(fleet, database, ids)
    here = roster.known(fleet)  # Other agents have a config on another machine only.
    for agent_id in filter(here.__contains__, ids) if starts else ():
        if why := roster.check_startable(fleet, agent_id) or _problems(fleet, database, agent_id):
            raise ControlError(why, usage_error=True)
    await _request(fleet, database, action, ids)
    if starts:
        if not await live_reports(fleet, database):
            await start_launcher(fleet.folder, ids)
        return await started(fleet, database, ids)
    timeout = KILL_TIMEOUT if action == "kill" else STOP_TIMEOUT
    return await _wait_while(fleet, database, ids, lambda view: bool(view.launcher), timeout)


async def started(
    fleet: Fleet, database: Database, ids: Collection[str], timeout: float = START_TIMEOUT
) -> list[AgentView]:
    """Wait until the agents run or fail, or until the timeout, and return their state."""
    return await _wait_while(fleet, database, ids, _is_changing, timeout)


async def remove(fleet: Fleet, database: Database, agent_id: str) -> AgentView:
    """Stop the agent and disable it in its config. Its data stays."""
    await _require_known(fleet, database, [agent_id])
    if agent_id in roster.known(fleet) - fleet.disabled:
        try:
            disable(fleet.folder, agent_id)
        except ConfigError as error:
            why = f"{error}\n`mxfleet stop {agent_id}` keeps it stopped meanwhile."
            raise ControlError(why) from None
        fleet = replace(fleet, disabled=fleet.disabled | {agent_id})
    if database.shared:  # Other machines have configs of their own.
        await control_requests.make(database, "stop", [agent_id])
    await _request(fleet, database, "reload", [agent_id])
    views = await _wait_while(fleet, database, [agent_id], lambda v: bool(v.launcher), STOP_TIMEOUT)
    return views[0] if views else AgentView(agent_id, "", "stopped", "it has no config any more")


async def reload(fleet: Fleet, database: Database) -> tuple[list[str], list[str]]:
    """Make every launcher reload its configs. Returns the changes to hosts, and the problems."""
    if not (await live_reports(fleet, database) or is_locked(fleet.data)):
        raise ControlError("no launcher is running, so there is nothing to reload; start one")
    slow = {v.id for v in (await overview(fleet, database)).agents if _is_changing(v)}
    launchers = await _request(fleet, database, "reload", [control_requests.EVERY_AGENT])
    await started(fleet, database, roster.known(fleet) - slow)
    changes, problems = [], []
    for report in launchers:
        prefix = f"{report.host}:{report.pid}: " if len(launchers) > 1 else ""
        changes += [prefix + change for change in report.changes]
        problems += [prefix + problem for problem in report.problems]
    return changes, problems


def _problems(fleet: Fleet, database: Database, agent_id: str) -> str:
    """Return the config errors that prevent a start.

    Missing variables are left for a running launcher to check, since its environment may differ.
    """
    problems = fleet.broken.get(agent_id, ())
    if (database.shared or is_locked(fleet.data)) and any(each.variable for each in problems):
        return ""
    return "\n".join(map(str, problems))


async def _require_known(fleet: Fleet, database: Database, ids: Sequence[str]) -> None:
    known = [view.id for view in (await overview(fleet, database)).agents]
    if why := roster.check_known(ids, known):
        raise ControlError(why, usage_error=True)


async def _request(
    fleet: Fleet, database: Database, action: control_requests.Action, ids: Sequence[str]
) -> list[LauncherHeartbeat]:
    """Store a control request, and return the launchers' reports once all have applied it."""
    number = await control_requests.make(database, action, ids)
    deadline = time.monotonic() + ACK_TIMEOUT
    while True:
        launchers = [report for report, _ in (await live_reports(fleet, database)).values()]
        late = [f"{report.host}:{report.pid}" for report in launchers if report.heeded < number]
        # A launcher that is starting holds the lock before it has written a report.
        if not late and (launchers or not is_locked(fleet.data)):
            return launchers
        if time.monotonic() > deadline:
            raise ControlError(
                f"The launcher {' and '.join(late) or 'here'} has not answered in "
                f"{ACK_TIMEOUT:.0f} s. It will {action} when it can; `mxfleet logs` may show what "
                "blocks it, and `mxfleet restart` restarts it."
            )
        await asyncio.sleep(POLL_INTERVAL)


def _is_changing(view: AgentView) -> bool:
    return view.stopping or (view.state == "starting" and not (view.launcher and view.reason))


async def _wait_while(
    fleet: Fleet, database: Database, ids: Collection[str], pending: _Pending, timeout: float
) -> list[AgentView]:
    deadline = time.monotonic() + timeout
    while True:
        views = [view for view in (await overview(fleet, database)).agents if view.id in ids]
        if not any(map(pending, views)) or time.monotonic() > deadline:
            return views
        await asyncio.sleep(2 * POLL_INTERVAL)

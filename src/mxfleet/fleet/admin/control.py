"""What an operator can do to agents, from any machine. Each act is a wish, and waits for it."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Literal

from mxfleet.config import ConfigError, Fleet
from mxfleet.config.disabling import disable
from mxfleet.core.text.command_parser import closest, visible
from mxfleet.fleet.admin.daemon import start_launcher
from mxfleet.fleet.admin.errors import ControlError
from mxfleet.fleet.admin.status import AgentView, living, overview
from mxfleet.fleet.assembly import roster
from mxfleet.fleet.process.lock import is_locked
from mxfleet.store import control_requests
from mxfleet.store.database import Database
from mxfleet.store.heartbeats import LauncherReport

Action = Literal["start", "stop", "restart", "kill"]

LOOK_EVERY = 0.05
HEEDING_TIME = 30.0  # Longer than a launcher gives itself to read the configs.
STARTING_TIME = 10.0
STOPPING_TIME = 1.0  # A turn that needs longer finishes with nobody waiting for it.
KILLING_TIME = 5.0


async def steer(
    fleet: Fleet, database: Database, action: Action, ids: Sequence[str]
) -> list[AgentView]:
    """The agents as they are afterwards. If one is to start and no launcher runs, one does too."""
    ids, starts = list(dict.fromkeys(ids)), action in ("start", "restart")
    await _require_known(fleet, database, ids)
    here = roster.known(fleet)  # The others have a config on another machine only.
    for agent_id in filter(here.__contains__, ids) if starts else ():
        if why := roster.objection(fleet, agent_id) or _broken(fleet, database, agent_id):
            raise ControlError(why, wrong_call=True)
    await _wish(fleet, database, action, ids)
    if starts and not await living(fleet, database):
        await start_launcher(fleet.folder, ids)
    if starts:
        return await started(fleet, database, ids)
    patience = KILLING_TIME if action == "kill" else STOPPING_TIME
    return await _settled(fleet, database, ids, lambda view: bool(view.launcher), patience)


async def started(
    fleet: Fleet, database: Database, ids: Collection[str], patience: float = STARTING_TIME
) -> list[AgentView]:
    """Wait a while for those agents to run or fail."""
    return await _settled(fleet, database, ids, _is_underway, patience)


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
    await _wish(fleet, database, "reload", [agent_id])
    views = await _settled(fleet, database, [agent_id], lambda v: bool(v.launcher), STOPPING_TIME)
    return views[0] if views else AgentView(agent_id, "", "stopped", "it has no config any more")


async def reload(fleet: Fleet, database: Database) -> list[str]:
    """Have every launcher read its configs again. The result is what they could not apply."""
    if not (await living(fleet, database) or is_locked(fleet.data)):
        raise ControlError("no launcher is running, so there is nothing to reload; start one")
    slow = {v.id for v in (await overview(fleet, database)).agents if _is_underway(v)}
    launchers = await _wish(fleet, database, "reload", [control_requests.EVERY_AGENT])
    await started(fleet, database, roster.known(fleet) - slow)
    return [
        f"{own.host}:{own.pid}: {problem}" if len(launchers) > 1 else problem
        for own in launchers
        for problem in own.problems
    ]


def _broken(fleet: Fleet, database: Database, agent_id: str) -> str:
    """A running launcher judges for itself: it may have variables that this process lacks."""
    problems = fleet.broken.get(agent_id, ())
    if (database.shared or is_locked(fleet.data)) and any(each.variable for each in problems):
        return ""
    return "\n".join(map(str, problems))


async def _require_known(fleet: Fleet, database: Database, ids: Sequence[str]) -> None:
    known = [view.id for view in (await overview(fleet, database)).agents]
    for agent_id in (each for each in ids if each not in known):
        guess = closest(agent_id, known)
        hint = f"did you mean {guess}?" if guess else f"it has: {', '.join(known) or 'none'}"
        raise ControlError(visible(f"the fleet has no agent {agent_id}; {hint}"), wrong_call=True)


async def _wish(
    fleet: Fleet, database: Database, action: control_requests.Action, ids: Sequence[str]
) -> list[LauncherReport]:
    """Returns once every launcher has taken it up."""
    number, deadline = (
        await control_requests.make(database, action, ids),
        time.monotonic() + HEEDING_TIME,
    )
    while True:
        launchers = [own for own, _ in (await living(fleet, database)).values()]
        late = [f"{own.host}:{own.pid}" for own in launchers if own.heeded < number]
        # One that is just starting has the lock before it has a report.
        if not late and (launchers or not is_locked(fleet.data)):
            return launchers
        if time.monotonic() > deadline:
            raise ControlError(
                f"The launcher {' and '.join(late) or 'here'} has not answered in "
                f"{HEEDING_TIME:.0f} s. It will {action} when it can; `mxfleet logs` may say what "
                "holds it up, and `mxfleet restart` starts it afresh."
            )
        await asyncio.sleep(LOOK_EVERY)


def _is_underway(view: AgentView) -> bool:
    return view.stopping or (view.state == "starting" and not (view.launcher and view.reason))


async def _settled(
    fleet: Fleet,
    database: Database,
    ids: Collection[str],
    pending: Callable[[AgentView], bool],
    patience: float,
) -> list[AgentView]:
    deadline = time.monotonic() + patience
    while True:
        views = [view for view in (await overview(fleet, database)).agents if view.id in ids]
        if not any(map(pending, views)) or time.monotonic() > deadline:
            return views
        await asyncio.sleep(2 * LOOK_EVERY)

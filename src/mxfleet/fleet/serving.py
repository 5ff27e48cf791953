"""One run of one agent, from signing in until it is told to stop or fails."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial

from mxfleet.core.agent import Agent
from mxfleet.core.messages import Trigger
from mxfleet.fleet.bundle import open_bundle
from mxfleet.fleet.destinations import locate
from mxfleet.fleet.pins import Pins, named_in_grants
from mxfleet.fleet.shared import Shared, enabled
from mxfleet.matrix import MatrixChat, open_chat
from mxfleet.runtime import chores
from mxfleet.runtime.delegation import close_abandoned
from mxfleet.runtime.intake import PACES, Intake
from mxfleet.runtime.roomless import Roomless
from mxfleet.runtime.task import patiently
from mxfleet.runtime.timetable import keep_schedules
from mxfleet.runtime.worker import Worker, open_worker
from mxfleet.store.notes import Changes, Notes


async def serve(agent: Agent, shared: Shared, ready: Callable[[], None]) -> None:
    """Runs until it is cancelled. Drain the agent's worker first, to let its turns finish."""
    async with AsyncExitStack() as stack:
        chat = None
        if agent.matrix:
            chat = await stack.enter_async_context(
                open_chat(
                    agent,
                    http=shared.http,
                    folder=shared.fleet.data / "agents" / agent.id,
                    notes=Notes(shared.database, agent.id),
                    fleet_users=lambda: shared.fleet.user_ids.values(),
                )
            )
        bundle = await stack.enter_async_context(open_bundle(agent, chat or Roomless(), shared))
        await close_abandoned(bundle)
        worker = await stack.enter_async_context(open_worker(bundle, "matrix"))
        shared.workers[agent.id] = worker
        stack.callback(shared.workers.pop, agent.id)
        async with asyncio.TaskGroup() as beside:
            beside.create_task(chores.erase_old(lambda: worker.bundle))
            if chat:
                await _listen(chat, worker, shared, beside)
            ready()


async def _listen(
    chat: MatrixChat, worker: Worker, shared: Shared, beside: asyncio.TaskGroup
) -> None:
    intake = Intake(await Notes(shared.database, worker.bundle.agent.id).under(PACES))
    pins = Pins(shared.database, chat.master_key)

    async def accept(triggers: Sequence[Trigger], changes: Changes) -> None:
        turns = intake.turns(
            worker.bundle.agent, triggers, enabled(shared.fleet) if triggers else ()
        )
        await patiently(lambda: worker.submit(turns, {**changes, **intake.changes}))
        pins.meet(turn.user for turn in turns)

    await worker.resume()
    pins.meet(named_in_grants(worker.bundle.agent))
    beside.create_task(pins.keep())
    beside.create_task(chat.listen(accept))
    # Turns wait for the first sync: who is in a room decides who may read the answer.
    await chat.synced.wait()
    await pins.caught_up()
    worker.open()
    beside.create_task(chores.mirror_audit(lambda: worker.bundle))
    beside.create_task(keep_schedules(worker, partial(locate, shared, worker.bundle.agent.id)))

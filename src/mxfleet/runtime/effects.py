"""The effects runner: do the step that the turn names, record what came of it, and ask again."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import assert_never

from mxfleet.core.ports import Undeliverable
from mxfleet.core.turn.next_step import next_step
from mxfleet.core.values.actions import Amend, Cancel, React, Report, Reset, Vote, Withdraw
from mxfleet.core.values.journal import Ended
from mxfleet.core.values.messages import Message, Post
from mxfleet.core.values.steps import AskModel, Finish, Perform, Record, RunTools, Say, Wait
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.core.wording.chat import FORGOTTEN
from mxfleet.runtime import control
from mxfleet.runtime.active_turn import ActiveTurn
from mxfleet.runtime.live_message import LiveMessage
from mxfleet.runtime.llm_runner import ask_model
from mxfleet.runtime.reports import report
from mxfleet.runtime.tool_runner import run_calls
from mxfleet.store import discoveries
from mxfleet.store.inbox import Inbox

LONGEST_SLEEP = 30.0  # The loop's clock stands still while a machine is suspended.


@dataclass(frozen=True)
class SharedState:
    """What lets one turn reach the agent's others."""

    inbox: Inbox
    tasks: Collection[ActiveTurn]
    deciding: asyncio.Lock
    open: asyncio.Event  # Set while turns may begin.


async def run_turn(active: ActiveTurn, shared: SharedState) -> None:
    async with asyncio.TaskGroup() as owner:
        live = LiveMessage(active, owner)
        while not active.closed:
            active.changed.clear()
            if active.turn.announcement or control.has_acted(active):
                active.released.set()
            await _take_step(active, live, shared)
        await live.settle()


async def _take_step(active: ActiveTurn, live: LiveMessage, shared: SharedState) -> None:
    context = active.context
    match step := next_step(context.agent, active.turn, context.clock()):
        case Say(place, post, replaces):
            await active.record(await live.say(place, post, replaces))
        case RunTools() | AskModel() if cancel := control.pending_cancel(active, shared.tasks):
            # During a stop, the cancel acts only after the restart, and this turn waits with it.
            active.waiting = not (shared.open.is_set() or cancel.begun)
            await cancel.released.wait()
            active.waiting = False
        case RunTools():
            async with context.chat.busy(active.turn.conversation):
                await run_calls(active, live, step)
        case AskModel():
            async with context.chat.busy(active.turn.conversation):
                await ask_model(active, live, step)
        case Perform():
            await _perform(active, live, step, shared)
        case Wait(until):
            await _wait(active, min(until - context.clock(), LONGEST_SLEEP))
        case Record(entries):
            await active.record(*entries)
        case Finish():
            await active.record(closes=True)
        case _:
            assert_never(step)


async def _perform(
    active: ActiveTurn, live: LiveMessage, step: Perform, shared: SharedState
) -> None:
    place, trigger = step.place, active.turn.trigger
    match step.action:
        case React(emoji):
            if isinstance(trigger, Message) and active.turn.sender_type.in_matrix:
                with suppress(Undeliverable):
                    await active.context.chat.react(
                        trigger.conversation,
                        trigger.id,
                        emoji,
                        active.key(place),
                        priority=active.turn.priority,
                    )
            await active.record(Ended(place, Outcome(Status.OK)))
        case Amend(announcer, text):
            earlier = await shared.inbox.find(announcer)
            here = earlier and earlier.conversation.room == trigger.conversation.room
            announcement = earlier.announcement if earlier and here else ""
            await active.record(await live.say(place, Post(text), replaces=announcement))
        case Vote():
            await control.vote(active, place, step.action, shared.tasks, shared.deciding)
        case Cancel():
            await control.cancel(active, place, step.action, shared.tasks, shared.deciding)
        case Withdraw():
            await control.withdraw(active, place, step.action, shared.tasks, shared.deciding)
        case Report():
            await active.record(Ended(place, await report(active, step.action)))
        case Reset():
            context = active.context
            await discoveries.forget(
                context.database, context.agent.id, active.turn.conversation.key
            )
            await active.record(Ended(place, Outcome(Status.OK, FORGOTTEN(context.agent.language))))
        case _:
            assert_never(step.action)


async def _wait(active: ActiveTurn, seconds: float) -> None:
    active.released.set()
    active.waiting = True
    with suppress(TimeoutError):
        await asyncio.wait_for(active.changed.wait(), seconds)
    active.waiting = False

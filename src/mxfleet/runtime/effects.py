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
from mxfleet.core.values.people import is_matrix_user
from mxfleet.core.values.steps import AskModel, Finish, Perform, Record, Run, Say, Wait
from mxfleet.core.values.tool_calls import ASK_AGENT, SSH, SSH_COMMAND, Outcome, Status
from mxfleet.core.wording.chat import FORGOTTEN
from mxfleet.runtime import control
from mxfleet.runtime.active_turn import Task
from mxfleet.runtime.live_message import Live
from mxfleet.runtime.llm_runner import ask_model
from mxfleet.runtime.reports import report
from mxfleet.runtime.tool_runner import run_calls
from mxfleet.store import discoveries
from mxfleet.store.inbox import Inbox

SLOW = (SSH, SSH_COMMAND, ASK_AGENT)
LONGEST_SLEEP = 30.0  # The loop's clock stands still while a machine is suspended.


@dataclass(frozen=True)
class Surroundings:
    """What lets one turn reach the agent's others."""

    inbox: Inbox
    tasks: Collection[Task]
    deciding: asyncio.Lock
    open: asyncio.Event  # Set while turns may begin.


async def work_through(task: Task, around: Surroundings) -> None:
    async with asyncio.TaskGroup() as owner:
        live = Live(task, owner)
        while not task.closed:
            task.changed.clear()
            if task.turn.announcement or control.has_acted(task):
                task.released.set()
            await _take_step(task, live, around)
        await live.settle()


async def _take_step(task: Task, live: Live, around: Surroundings) -> None:
    bundle = task.bundle
    match step := next_step(bundle.agent, task.turn, bundle.clock()):
        case Say(place, post, replaces):
            await task.record(await live.say(place, post, replaces))
        case Run(calls) if task.closing.is_set() and any(c.tool in SLOW for _, c in calls):
            task.waiting = True
            await task.changed.wait()  # It starts after the restart, and so has a known outcome.
        case Run() | AskModel() if cancel := control.pending_cancel(task, around.tasks):
            # During a stop, the cancel acts only after the restart, and this turn waits with it.
            task.waiting = not (around.open.is_set() or cancel.begun)
            await cancel.released.wait()
            task.waiting = False
        case Run():
            async with bundle.chat.busy(task.turn.conversation):
                await run_calls(task, live, step)
        case AskModel():
            async with bundle.chat.busy(task.turn.conversation):
                await ask_model(task, live, step)
        case Perform():
            await _perform(task, live, step, around)
        case Wait(until):
            await _wait(task, min(until - bundle.clock(), LONGEST_SLEEP))
        case Record(entries):
            await task.record(*entries)
        case Finish():
            await task.record(closes=True)
        case _:
            assert_never(step)


async def _perform(task: Task, live: Live, step: Perform, around: Surroundings) -> None:
    place, trigger = step.place, task.turn.trigger
    match step.action:
        case React(emoji):
            if isinstance(trigger, Message) and is_matrix_user(task.turn.user):
                with suppress(Undeliverable):
                    await task.bundle.chat.react(
                        trigger.conversation,
                        trigger.id,
                        emoji,
                        task.key(place),
                        priority=task.turn.priority,
                    )
            await task.record(Ended(place, Outcome(Status.OK)))
        case Amend(announcer, text):
            earlier = await around.inbox.find(announcer)
            here = earlier and earlier.conversation.room == trigger.conversation.room
            announcement = earlier.announcement if earlier and here else ""
            await task.record(await live.say(place, Post(text), replaces=announcement))
        case Vote():
            await control.vote(task, place, step.action, around.tasks, around.deciding)
        case Cancel():
            await control.cancel(task, place, step.action, around.tasks, around.deciding)
        case Withdraw():
            await control.withdraw(task, place, step.action, around.tasks, around.deciding)
        case Report():
            await task.record(Ended(place, await report(task, step.action)))
        case Reset():
            bundle = task.bundle
            await discoveries.forget(bundle.database, bundle.agent.id, task.turn.conversation.key)
            await task.record(Ended(place, Outcome(Status.OK, FORGOTTEN(bundle.agent.language))))
        case _:
            assert_never(step.action)


async def _wait(task: Task, seconds: float) -> None:
    task.released.set()
    task.waiting = True
    with suppress(TimeoutError):
        await asyncio.wait_for(task.changed.wait(), seconds)
    task.waiting = False

"""Puts calls to the gate and runs what it allows. No tool is run from anywhere else."""

import asyncio
import secrets
from collections.abc import Mapping
from dataclasses import replace

import structlog

from mxfleet.core.llm import progress
from mxfleet.core.policy import approvals, gate
from mxfleet.core.policy.gate import Allow, Ask, Verdict
from mxfleet.core.policy.ssh_resolver import Refuse
from mxfleet.core.ports import CallContext, Proposer, Tool
from mxfleet.core.render import results
from mxfleet.core.text.mask import Mask
from mxfleet.core.turn.tool_step import cancellation
from mxfleet.core.values.journal import Ended, Requested, Started
from mxfleet.core.values.messages import Post
from mxfleet.core.values.steps import Run
from mxfleet.core.values.tool_calls import (
    ASK_AGENT,
    SSH,
    HostResult,
    Job,
    Outcome,
    Status,
    ToolCall,
)
from mxfleet.core.values.workspace import FIND, FOUND
from mxfleet.core.wording import status as say
from mxfleet.core.wording.gate import RUN_BY_ANOTHER
from mxfleet.runtime.active_turn import Task, or_after, unless
from mxfleet.runtime.callers import identify, note_device
from mxfleet.runtime.live_message import Live
from mxfleet.store.claims import Claimed
from mxfleet.store.journal import owner_of_code

CODE_LETTERS = "abcdefghjkmnpqrstuvwxyz"  # None that looks like another.
CODE_DIGITS = "23456789"
SIGNAL_GRACE = 5.0  # For a cancelled command to be signalled, and to hand in its output.

log = structlog.get_logger()


async def run_calls(task: Task, live: Live, step: Run) -> None:
    by_model, bundle = step.consultation is not None, task.bundle
    tools = await task.bundle.tools(wait=any(call.tool != SSH for _, call in step.calls))
    verdicts = await unless(task.cancelled, _judge(task, tools, step.calls, by_model))
    # After a reload, the tools are no longer those of the config that gave the verdicts.
    if not verdicts or task.turn.cancelled or task.bundle is not bundle:
        return
    place, call, first = verdicts[0]
    if isinstance(first, Refuse):
        shown = _as_shown(first.job, bundle.mask)
        log.info("refused", user=task.turn.user, call=shown.line[:200])
        await task.record(Ended(place, Outcome(Status.REFUSED, why=first.why), shown))
    elif isinstance(first, Ask):
        await live.settle()
        await _ask(task, tools[call.tool], place, first)
    elif not by_model or task.turn.find(Requested, place):
        with task.running():
            await _run(task, tools[call.tool], place, first.job, live)
    else:
        await _show_progress(task, live, str(step.consultation))
        # A change that is broken off is worse than a late one, and has its own timeout.
        left = step.seconds_left if first.job.read_only else None
        with task.running():
            async with asyncio.TaskGroup() as together:
                for place, call, verdict in verdicts:
                    tool = tools[call.tool]
                    together.create_task(_run(task, tool, place, verdict.job, left=left))


async def look_up(task: Task, call: ToolCall) -> str:
    """What a read-only tool adds to a question: nothing, unless the gate lets the asker have it."""
    tools = await task.bundle.tools(wait=False)
    ((_, _, verdict),) = await _judge(task, tools, (("", call),), by_model=False)
    if not (isinstance(verdict, Allow) and verdict.job.read_only):
        return ""
    bundle, job = task.bundle, verdict.job
    context, began = (
        CallContext(task.turn.trigger, task.key(call.tool), task.cancelled),
        bundle.clock(),
    )
    outcome = await tools[call.tool].run(job, context)
    if job.audited:
        # Stored before the model sees any of it. The text is not part of the history.
        place, shown, now = (
            f"context{len(task.turn.entries)}",
            _as_shown(job, bundle.mask),
            bundle.clock(),
        )
        ended = Ended(
            place, _masked(replace(outcome, text=""), bundle.mask), shown, now, now - began
        )
        await task.record(Started(place, shown), ended, closes=False)
    return outcome.text


async def _judge(
    task: Task, tools: Mapping[str, Tool], calls: tuple[tuple[str, ToolCall], ...], by_model: bool
) -> list[tuple[str, ToolCall, Verdict]]:
    """The first call's verdict, and those of the read-only calls that may run beside it."""
    specs = {name: tool.spec for name, tool in tools.items()}
    prove = any(gate.is_privileged(specs[call.tool]) for _, call in calls if call.tool in specs)
    caller = await identify(task.bundle, task.turn, prove=prove, by_model=by_model)
    await note_device(task, caller.device)
    agent, verdicts = task.bundle.agent, list[tuple[str, ToolCall, Verdict]]()
    for place, call in calls:
        verdict = gate.judge(agent, specs, call, caller, task.bundle.mask)
        if request := task.turn.find(Requested, place):
            return [(place, call, approvals.honour(agent, task.turn, request, verdict))]
        if not (isinstance(verdict, Allow) and verdict.job.read_only):
            return verdicts or [(place, call, verdict)]
        verdicts.append((place, call, verdict))
    return verdicts


async def _ask(task: Task, tool: Tool, place: str, verdict: Ask) -> None:
    job, approval = verdict.job, verdict.approval
    if isinstance(tool, Proposer):
        proposal = await tool.propose(job, task.turn.trigger)
        if isinstance(proposal, Outcome):
            return await task.record(Ended(place, _masked(proposal, task.bundle.mask), job))
        job = replace(job, proposal=proposal)
    others = [user for user in approval.by if user != task.turn.user] if approval.count else []
    present = await task.bundle.chat.members(task.turn.conversation.room, others)
    absent = tuple(user for user in others if user not in present)
    deadline = task.bundle.clock() + approval.expires
    return await task.record(Requested(place, await _code(task), job, approval, deadline, absent))


async def _code(task: Task) -> str:
    """Letters, then digits: a phone's keyboard changes over once, and corrects nothing."""
    while True:
        code = "".join(map(secrets.choice, [CODE_LETTERS] * 3 + [CODE_DIGITS] * 3))
        if not await owner_of_code(task.bundle.database, code):
            return code


async def _show_progress(task: Task, live: Live, place: str) -> None:
    agent = task.bundle.agent
    limit = agent.llm.max_steps if agent.llm else 0
    await live.show(
        progress.message_place(task.turn, place),
        lambda: progress.underway(task.turn, place, limit, agent.language),
    )


async def _run(
    task: Task,
    tool: Tool,
    place: str,
    job: Job,
    live: Live | None = None,
    left: float | None = None,
) -> None:
    bundle, language = task.bundle, task.bundle.agent.language
    so_far, shown = [Outcome(Status.RUNNING)], _as_shown(job, bundle.mask)
    context = CallContext(
        task.turn.trigger,
        task.key(f"{place}>"),
        task.cancelled,
        task.closing,
        progress=lambda outcome: so_far.__setitem__(0, outcome),
        attach=lambda file: task.files.__setitem__(place, file),
        check=bundle.database.check,
        turn=lambda: task.turn,
    )

    def view() -> Post:
        telling = job.hosts or so_far[0].why
        return Post(results.describe(shown, so_far[0], language) if telling else "", draft="")

    if live:
        await live.show(place, view)
    if task.turn.cancelled:  # Showing may have waited for the outbox.
        return
    if job.audited:
        try:
            await task.record(Started(place, shown), closes=False)
        except Claimed as claimed:
            why = RUN_BY_ANOTHER(
                language, agent=claimed.agent, host=claimed.host, line=shown.line[:200]
            )
            await task.record(Ended(place, Outcome(Status.REFUSED, why=why), shown))
            return
        if task.cancelled.is_set():  # The cancel was stored just before the start.
            await task.record(Ended(place, cancellation(task.turn, language), shown))
            return
        log.info("started", user=task.turn.user, call=shown.line[:200])
    began = bundle.clock()
    try:
        tidies_up = job.hosts or job.proposal or job.tool in (ASK_AGENT, FIND, FOUND)
        grace = SIGNAL_GRACE if tidies_up else 0
        async with or_after(task.cancelled, left) as stop:
            outcome = await unless(stop, tool.run(job, replace(context, cancelled=stop)), grace)
    except Exception:
        log.exception("a tool broke down", tool=job.tool)
        outcome = Outcome(Status.UNKNOWN, why=say.BROKE_MIDWAY(language))
        if job.read_only:
            outcome = Outcome(Status.FAILED, why=say.BROKE(language))
    outcome = outcome or Outcome(Status.CANCELLED, why=say.CANCELLED_MIDWAY(language))
    now = bundle.clock()
    await task.record(Ended(place, _masked(outcome, bundle.mask), shown, now, now - began))


def _as_shown(job: Job, mask: Mask) -> Job:
    """Its line gets cut short in messages, where half a secret would no longer be recognised."""
    return replace(job, line=mask(job.line))


def _masked(outcome: Outcome, mask: Mask) -> Outcome:
    def host(result: HostResult) -> HostResult:
        return replace(result, output=mask(result.output), why=mask(result.why))

    hosts = tuple(map(host, outcome.hosts))
    return replace(outcome, text=mask(outcome.text), why=mask(outcome.why), hosts=hosts)

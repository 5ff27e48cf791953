"""Passes tool calls through the gate and runs those it allows. Tools run only from here."""

import asyncio
import secrets
from collections.abc import Mapping
from dataclasses import replace

import structlog

from mxfleet.concurrency import Interruption, until_cancelled, wait_for
from mxfleet.core.llm import progress
from mxfleet.core.policy import approvals, gate
from mxfleet.core.ports import CallContext, Proposer, Tool
from mxfleet.core.render import results
from mxfleet.core.text.mask import Mask
from mxfleet.core.turn.tool_step import cancellation
from mxfleet.core.values import places
from mxfleet.core.values.journal import Ended, Requested, Started
from mxfleet.core.values.messages import Post
from mxfleet.core.values.steps import RunTools
from mxfleet.core.values.tool_calls import CLEANUP_GRACE, Job, Outcome, Refuse, Status, ToolCall
from mxfleet.core.values.verdict import Allow, Ask, Verdict
from mxfleet.core.wording import status as say
from mxfleet.core.wording.gate import RUN_BY_ANOTHER
from mxfleet.runtime.active_turn import ActiveTurn
from mxfleet.runtime.callers import identify, note_device
from mxfleet.runtime.live_message import LiveMessage
from mxfleet.store.claims import Claimed
from mxfleet.store.journal import owner_of_code

CODE_LETTERS = "abcdefghjkmnpqrstuvwxyz"  # Without the letters that are easy to confuse.
CODE_DIGITS = "23456789"

log = structlog.get_logger()


async def run_calls(active: ActiveTurn, live: LiveMessage, step: RunTools) -> None:
    """Refuse the next call, request its approval or run it. Read-only calls run in parallel."""
    by_model, context = step.consultation is not None, active.context
    tools = await context.tools(wait=False)
    if any(call.tool not in tools for _, call in step.calls):
        tools = await context.tools(wait=True)  # Its server may still be starting.
    if active.closing.is_set() and any(
        tools[call.tool].spec.long_running for _, call in step.calls if call.tool in tools
    ):
        active.waiting = True
        # Start it after the restart, so that its outcome will be known.
        await active.changed.wait()
        return
    verdicts = await until_cancelled(active.cancelled, _judge(active, tools, step.calls, by_model))
    # After a reload, these tools and verdicts belong to an old config.
    if isinstance(verdicts, Interruption) or active.turn.cancelled or active.context is not context:
        return
    place, call, first = verdicts[0]
    if isinstance(first, Refuse):
        shown = _as_shown(first.job, context.mask)
        log.info("refused", user=active.turn.user, call=shown.line[:200])
        await active.record(Ended(place, Outcome(Status.REFUSED, why=first.why), shown))
    elif isinstance(first, Ask):
        await live.settle()
        await _ask(active, tools[call.tool], place, first)
    elif not by_model or active.turn.find(Requested, place):
        with active.running():
            await _run(active, tools[call.tool], place, first.job, live)
    else:
        await _show_progress(active, live, str(step.consultation))
        # The deadline never interrupts a change: half a change is worse than a late one, and it has
        # its own timeout.
        left = step.seconds_left if first.job.read_only else None
        with active.running():
            async with asyncio.TaskGroup() as together:
                for place, call, verdict in verdicts:
                    tool = tools[call.tool]
                    together.create_task(_run(active, tool, place, verdict.job, left=left))


async def look_up(active: ActiveTurn, call: ToolCall) -> str:
    """Run a read-only tool to get context for a question. Return "" unless the gate allows it."""
    tools = await active.context.tools(wait=False)
    ((_, _, verdict),) = await _judge(active, tools, (("", call),), by_model=False)
    if not (isinstance(verdict, Allow) and verdict.job.read_only):
        return ""
    context, job = active.context, verdict.job
    call_context = CallContext(active.turn.trigger, active.key(call.tool), active.cancelled)
    began = context.clock()
    outcome = await tools[call.tool].run(job, call_context)
    if job.audited:
        # The read is audited before the model sees it. Its text is not stored in the history.
        place, now = places.lookup(len(active.turn.entries)), context.clock()
        shown, stored = (
            _as_shown(job, context.mask),
            _masked(replace(outcome, text=""), context.mask),
        )
        ended = Ended(place, stored, shown, now, now - began)
        await active.record(Started(place, shown), ended, closes=False)
    return outcome.text


async def _judge(
    active: ActiveTurn,
    tools: Mapping[str, Tool],
    calls: tuple[tuple[str, ToolCall], ...],
    by_model: bool,
) -> list[tuple[str, ToolCall, Verdict]]:
    """Judge the first call, and the read-only calls after it that may run in parallel with it."""
    specs = {name: tool.spec for name, tool in tools.items()}
    prove = any(specs[call.tool].privileged for _, call in calls if call.tool in specs)
    caller = await identify(active.context, active.turn, prove=prove, by_model=by_model)
    await note_device(active, caller.device)
    agent, verdicts = active.context.agent, list[tuple[str, ToolCall, Verdict]]()
    for place, call in calls:
        verdict = gate.judge(agent, specs, call, caller, active.context.mask)
        if request := active.turn.find(Requested, place):
            return [(place, call, approvals.revalidate(agent, active.turn, request, verdict))]
        if not (isinstance(verdict, Allow) and verdict.job.read_only):
            return verdicts or [(place, call, verdict)]
        verdicts.append((place, call, verdict))
    return verdicts


async def _ask(active: ActiveTurn, tool: Tool, place: str, verdict: Ask) -> None:
    job, approval = verdict.job, verdict.approval
    if isinstance(tool, Proposer):
        proposal = await tool.propose(job, active.turn.trigger)
        if isinstance(proposal, Outcome):
            return await active.record(Ended(place, _masked(proposal, active.context.mask), job))
        job = replace(job, proposal=proposal)
    others = [user for user in approval.by if user != active.turn.user] if approval.count else []
    present = await active.context.chat.members(active.turn.conversation.room, others)
    absent = tuple(user for user in others if user not in present)
    deadline = active.context.clock() + approval.expires
    code = await _code(active)
    return await active.record(Requested(place, code, job, approval, deadline, absent))


async def _code(active: ActiveTurn) -> str:
    """Make an unused approval code.

    Letters come before digits, so that a phone's keyboard switches only once and does not
    autocorrect it.
    """
    while True:
        code = "".join(map(secrets.choice, [CODE_LETTERS] * 3 + [CODE_DIGITS] * 3))
        if not await owner_of_code(active.context.database, code):
            return code


async def _show_progress(active: ActiveTurn, live: LiveMessage, place: str) -> None:
    agent = active.context.agent
    limit = agent.llm.max_steps if agent.llm else 0
    await live.show(
        progress.message_place(active.turn, place),
        lambda: progress.underway(active.turn, place, limit, agent.language),
    )


async def _run(
    active: ActiveTurn,
    tool: Tool,
    place: str,
    job: Job,
    live: LiveMessage | None = None,
    left: float | None = None,
) -> None:
    context, language = active.context, active.context.agent.language
    so_far, shown = [Outcome(Status.RUNNING)], _as_shown(job, context.mask)
    call_context = CallContext(
        active.turn.trigger,
        active.key(places.tool(place)),
        active.cancelled,
        active.closing,
        progress=lambda outcome: so_far.__setitem__(0, outcome),
        attach=lambda file: active.files.__setitem__(place, file),
        check=context.database.check,
        turn=lambda: active.turn,
    )

    def view() -> Post:
        has_news = job.hosts or so_far[0].why
        return Post(results.describe(shown, so_far[0], language) if has_news else "", draft="")

    if live:
        await live.show(place, view)
    if active.turn.cancelled:  # A cancel may have arrived while `show` waited for the outbox.
        return
    if job.audited:
        try:
            await active.record(Started(place, shown), closes=False)
        except Claimed as claimed:
            why = RUN_BY_ANOTHER(
                language, agent=claimed.agent, host=claimed.host, line=shown.line[:200]
            )
            await active.record(Ended(place, Outcome(Status.REFUSED, why=why), shown))
            return
        if active.cancelled.is_set():  # The cancel was stored just before the start.
            await active.record(Ended(place, cancellation(active.turn, language), shown))
            return
        log.info("started", user=active.turn.user, call=shown.line[:200])
    began = context.clock()
    try:
        grace = CLEANUP_GRACE if job.proposal else tool.spec.cancel_grace
        stop = asyncio.Event() if left is not None else active.cancelled
        work = tool.run(job, replace(call_context, cancelled=stop))
        async with asyncio.TaskGroup() as timers:
            timer = timers.create_task(_set_after(stop, active.cancelled, left))
            result = await until_cancelled(stop, work, grace=grace)
            timer.cancel()
        cancelled = Outcome(Status.CANCELLED, why=say.CANCELLED_MIDWAY(language))
        outcome = cancelled if isinstance(result, Interruption) else result
    except Exception:
        log.exception("a tool broke down", tool=job.tool)
        outcome = Outcome(Status.UNKNOWN, why=say.INTERNAL_ERROR_AFTER_START(language))
        if job.read_only:
            outcome = Outcome(Status.FAILED, why=say.INTERNAL_ERROR(language))
    now = context.clock()
    await active.record(Ended(place, _masked(outcome, context.mask), shown, now, now - began))


async def _set_after(stop: asyncio.Event, cancelled: asyncio.Event, seconds: float | None) -> None:
    """Tell a tool to stop once its turn is cancelled or its time is up."""
    await wait_for(cancelled, seconds)
    stop.set()


def _as_shown(job: Job, mask: Mask) -> Job:
    """Mask the job's line now. Messages shorten it, and half a secret would not be detected."""
    return replace(job, line=mask(job.line))


def _masked(outcome: Outcome, mask: Mask) -> Outcome:
    hosts = tuple(replace(h, output=mask(h.output), why=mask(h.why)) for h in outcome.hosts)
    return replace(outcome, text=mask(outcome.text), why=mask(outcome.why), hosts=hosts)

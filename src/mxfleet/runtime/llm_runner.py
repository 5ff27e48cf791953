"""Asks the model for one answer, within the budget and the deadline, and shows it as it grows."""

import asyncio
from contextlib import aclosing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import assert_never

from mxfleet.concurrency import Interruption, until_cancelled
from mxfleet.core.llm import context_window, progress, prompts
from mxfleet.core.llm.deletions import without_deleted
from mxfleet.core.policy import budget
from mxfleet.core.text.units import duration
from mxfleet.core.turn.tool_step import cancellation
from mxfleet.core.values.agent import LlmPolicy
from mxfleet.core.values.journal import Answered, Drafted, Ended, Spent, Summarised, Turn
from mxfleet.core.values.llm import Failure, Reasoning, Request, Restart, Stop, Text, Usage
from mxfleet.core.values.messages import Post
from mxfleet.core.values.steps import AskModel
from mxfleet.core.values.tool_calls import Outcome, Status, ToolCall
from mxfleet.core.wording import loop as say
from mxfleet.runtime import llm_context
from mxfleet.runtime.active_turn import ActiveTurn
from mxfleet.runtime.live_message import LiveMessage
from mxfleet.store import history, spending


@dataclass
class _Answer:
    """A stream's chunks, gathered."""

    pieces: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    reasoning: list[Reasoning] = field(default_factory=list)
    usage: list[Usage] = field(default_factory=list)
    restarted: bool = False
    end: Stop | Failure | None = None

    @property
    def text(self) -> str:
        return "".join(self.pieces)


async def ask_model(active: ActiveTurn, live: LiveMessage, step: AskModel) -> None:
    context, policy, answer = active.context, active.context.agent.llm, _Answer()
    assert policy, "the step is only named for an agent with a model"
    language, place = context.agent.language, progress.message_place(active.turn, step.consultation)

    def view() -> Post:
        writing = context.mask.unfinished(answer.text).strip()
        if not writing and answer.restarted and active.turn.find(Drafted, place):
            writing = f"{say.STARTING_OVER(language)}\n"
        return progress.underway(
            active.turn, step.consultation, policy.max_steps, language, writing
        )

    asked = began = context.clock()

    async def consult() -> Outcome | None:
        nonlocal began
        async with nullcontext() if active.turn.sender_type.in_matrix else context.unattended:
            began = context.clock()  # The wait for a free slot is no part of the deadline.
            with suppress(TimeoutError):
                async with asyncio.timeout(step.seconds_left):
                    await live.show(place, view)
                    return await _consult(active, step, policy, answer)
        return None

    result = await until_cancelled(active.cancelled, consult())
    outcome = None if isinstance(result, Interruption) else result
    now, spent = (
        context.clock(),
        [Spent(step.place, each, context.clock()) for each in answer.usage],
    )
    if isinstance(answer.end, Stop):
        calls = () if step.summing_up or answer.end.cut_off else tuple(answer.calls)
        text, reasoning = context.mask(answer.text), tuple(answer.reasoning)
        if context.refresh and calls and (words := text.strip()):
            # A chat that only appends would never be shown the end of the words between steps.
            await live.settle()
            await context.chat.preview(
                active.turn.conversation, Post(words, draft=f"{words}\n"), ""
            )
        answered = Answered(
            step.place, text, calls, reasoning, answer.end.cut_off, now, now - began, began - asked
        )
        return await active.record(*spent, answered)
    if not outcome and active.cancelled.is_set():
        outcome = cancellation(active.turn, language)
    late = Outcome(Status.STOPPED, why=say.DEADLINE(language, limit=duration(policy.deadline)))
    return await active.record(*spent, Ended(step.place, outcome or late, None, now, now - began))


async def _consult(
    active: ActiveTurn, step: AskModel, policy: LlmPolicy, answer: _Answer
) -> Outcome | None:
    """Fills in the answer. The result says why there is none, if so."""
    context = active.context
    if not (opening := active.prompts.get(step.consultation)):
        past = await history.before(context.database, context.agent.id, active.turn)
        images = await llm_context.gather(active, step.consultation, *past)
        if isinstance(images, Outcome):
            return images
        summary, turns = await _remembered(active, step, policy, *past)
        opening = await llm_context.request(active, step, summary, turns, images)
        active.prompts[step.consultation], active.past = opening, (summary, turns)
    if stopped := await _over_budget(active, policy):
        return stopped
    current = prompts.current(
        without_deleted(active.turn, active.deleted) or active.turn,
        step.consultation,
        context.agent.language,
        llm_context.extras_of(opening),
        summing_up=step.summing_up,
    )
    request = replace(opening, current=current, may_call=not step.summing_up)
    await _stream(active, policy, request, answer)
    if isinstance(answer.end, Failure):
        return Outcome(Status.STOPPED if answer.end.unpriced else Status.FAILED, why=answer.end.why)
    return None


async def _remembered(
    active: ActiveTurn,
    step: AskModel,
    policy: LlmPolicy,
    summary: Summarised | None,
    turns: list[Turn],
) -> tuple[Summarised | None, list[Turn]]:
    """The history that fits. What does not is summarised, or left out if that fails."""
    context, language = active.context, active.context.agent.language
    count = prompts.overflow(turns, language, context_window.window_of(policy.models[0]))
    if not count or await _over_budget(active, policy):
        return summary, turns[count:]
    tools = await context.tools()  # Whoever asks next reads the summary too.
    public = {name for name, tool in tools.items() if tool.spec.grant.users is None}
    old, answer = prompts.withheld(turns[:count], public), _Answer()
    request = prompts.summary_request(prompts.history(summary, old, language))
    await _stream(active, policy, request, answer)
    entries: list[Spent | Summarised] = [
        Spent(step.place, u, context.clock()) for u in answer.usage
    ]
    if isinstance(answer.end, Stop) and answer.text.strip():
        since = summary.since if summary else old[0].trigger.sent_at
        text = prompts.clip(answer.text.strip(), prompts.LONGEST_SUMMARY)
        entries.append(summary := Summarised(step.place, text, old[-1].id, since))
    await active.record(*entries, closes=False)
    return summary, turns[count:]


async def _over_budget(active: ActiveTurn, policy: LlmPolicy) -> Outcome | None:
    context, now = active.context, active.context.clock()
    total = await spending.today(context.database, context.agent.id, now)
    own = await spending.today(context.database, context.agent.id, now, active.turn.user)
    why = budget.exhausted(policy, total, own, context.agent.language)
    return Outcome(Status.STOPPED, why=why) if why else None


async def _stream(active: ActiveTurn, policy: LlmPolicy, request: Request, answer: _Answer) -> None:
    request = prompts.masked(request, active.context.mask)
    request = replace(request, needs_price=budget.needs_price(policy))
    try:
        async with aclosing(active.context.model.stream(request)) as chunks:
            async for chunk in chunks:
                match chunk:
                    case Text(text):
                        answer.pieces.append(text)
                    case ToolCall():
                        answer.calls.append(chunk)
                    case Reasoning():
                        answer.reasoning.append(chunk)
                    case Usage():
                        answer.usage.append(chunk)
                    case Restart():
                        answer.pieces, answer.calls, answer.reasoning = [], [], []
                        answer.restarted = True
                    case Stop() | Failure():
                        answer.end = chunk
                    case _:
                        assert_never(chunk)
    except asyncio.CancelledError:
        # A stream that we break off is billed all the same, and never reports its usage.
        answer.usage.append(await active.context.model.estimate(request, answer.text))
        raise

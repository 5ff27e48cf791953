"""The checks that stop a model's tool loop when it makes no progress or runs too long."""

import hashlib
import json

from mxfleet.core.llm.rounds import Call, Round
from mxfleet.core.values.tool_calls import Status, ToolCall
from mxfleet.core.wording import Language
from mxfleet.core.wording import loop as say

MAX_CALLS_PER_STEP = 20


def tripped(rounds: list[Round], max_steps: int, language: Language) -> str | None:
    """Return why the loop must stop, or None. Only a repeat is detected before its calls run."""
    if not rounds:
        return None
    if rounds[-1].pending:
        return say.REPEATED(language) if _repeats(rounds) else None
    if len(rounds) >= 2 and all(_failed(call) for each in rounds[-2:] for call in each.calls):
        return say.ALL_FAILED(language)
    if len(rounds) >= max_steps:
        return say.STEP_LIMIT(language, limit=max_steps)
    return None


def surplus(step: Round, language: Language) -> dict[str, str]:
    """Return the places of duplicate and excess calls, each with the reason not to run it."""
    seen, reasons = set(), {}
    for index, each in enumerate(step.calls):
        if index >= MAX_CALLS_PER_STEP:
            reasons[each.place] = say.TOO_MANY_CALLS(language, limit=MAX_CALLS_PER_STEP)
        elif (mark := fingerprint(each.call)) in seen:
            reasons[each.place] = say.DUPLICATE(language)
        else:
            seen.add(mark)
    return reasons


def fingerprint(call: ToolCall) -> str:
    """Return a hash that is equal for calls with the same tool and arguments."""
    text = json.dumps([call.tool, call.arguments, call.unparsed], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _repeats(rounds: list[Round]) -> bool:
    """Whether the last calls repeat an earlier round. Checking again after a change is allowed."""
    *earlier, last = rounds
    marks = {fingerprint(each.call) for each in last.calls}
    changed_since = False
    for step in reversed(earlier):
        changes = any(map(_changed_something, step.calls))
        if marks == {fingerprint(each.call) for each in step.calls}:
            return changes or not changed_since
        changed_since |= changes
    return False


def _failed(call: Call) -> bool:
    """Whether a call failed to run. A command with any exit code did give the model a result."""
    if not call.ended:
        return False
    outcome = call.ended.outcome
    return outcome.status is not Status.OK and all(h.exit_code is None for h in outcome.hosts)


def _changed_something(call: Call) -> bool:
    job = call.ended.job if call.ended else None
    return bool(job and not job.read_only and not _failed(call))

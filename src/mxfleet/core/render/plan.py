"""Formats exactly what a job would run, and where. Nothing is ever shortened here.

A request for approval and `mxfleet explain` show the same text.
"""

from itertools import groupby

from mxfleet.core.text import markdown
from mxfleet.core.text.host_ranges import fold
from mxfleet.core.text.units import duration
from mxfleet.core.values.command_templates import fill
from mxfleet.core.values.rollout import Rollout, RolloutStep
from mxfleet.core.values.tool_calls import Job, Json
from mxfleet.core.wording import Language
from mxfleet.core.wording import results as say


def describe(job: Job, language: Language) -> str:
    """The whole plan, as Markdown: the lines, the hosts, and how it moves through them."""
    parts = [lines(job, language), hosts(job, language), rules(job, language)]
    return "\n".join(filter(None, parts))


def lines(job: Job, language: Language) -> str:
    """The job's line, or its numbered steps. Their values are filled in, except for `{host}`."""
    if job.rollout:
        return steps(job.rollout, job.arguments, language)
    return markdown.block(job.line) + (f"\n{say.FETCHES(language)}" if job.fetch_from else "")


def steps(rollout: Rollout, values: Json, language: Language) -> str:
    """The numbered steps with their undo lines. A placeholder without a value stays as it is."""
    numbered = enumerate(rollout.steps, 1)
    return "".join(_step(number, step, values, language) for number, step in numbered)


def hosts(job: Job, language: Language) -> str:
    """The hosts in their order, and those that a resumed run leaves out."""
    if not (count := len(job.hosts)):
        return ""
    ordered = job.rollout or job.parallel == 1
    sentence = say.ON if count == 1 else say.IN_ORDER if ordered else say.ON_MANY
    rows = [sentence(language, count=count, hosts=fold(host.name for host in job.hosts))]
    if job.resumes:
        rows.append(say.CONTINUES(language, code=job.resumes))
    if job.left_out:
        rows.append(say.LEFT_OUT(language, hosts=markdown.escape(fold(job.left_out))))
    return "\n".join(rows)


def rules(job: Job, language: Language) -> str:
    """The batches, the failure limit and the rollback, as far as they apply to this job."""
    rollout, count, rows = job.rollout, len(job.hosts), []
    if count > 1 and (rollout or job.parallel == 1):
        sizes = rollout.batch_sizes(count) if rollout else [1] * count
        rows.append(say.BATCHES(language, sizes=_batches(sizes, job.parallel, language)))
        limit = rollout.max_failures if rollout else 0
        rows.append((say.HALTS_AFTER if limit else say.HALTS_AT_ONCE)(language, count=limit + 1))
    if rollout:
        undoable = any(step.undo for step in rollout.steps)
        rows.append(say.ROLLBACK[rollout.rollback if undoable else "none"](language))
    return "\n".join(rows)


def _step(number: int, step: RolloutStep, values: Json, language: Language) -> str:
    notes = [
        say.ON_TARGET(language, target=step.target) if step.target else "",
        say.TRIES(language, count=step.tries, time=duration(step.every)) if step.tries > 1 else "",
        say.TIMEOUT(language, time=duration(step.timeout)) if step.timeout else "",
    ]
    label = f"**{number}.** {say.CHECK(language)}" if step.check else f"**{number}.**"
    text = _labelled(label, fill(step.run, values), ", ".join(filter(None, notes)))
    if step.undo:
        text += _labelled(say.UNDO(language), fill(step.undo, values), notes[0])
    return text


def _labelled(label: str, line: str, note: str) -> str:
    """One line of a step. A script gets a block, because a code span would join its lines."""
    note, line = f" ({note})" if note else "", line.removesuffix("\n")
    if line.isprintable():
        return f"{label} {markdown.code(line)}{note}\n"
    return f"{label}{note}\n{markdown.block(line)}\n"


def _batches(sizes: list[int], parallel: int, language: Language) -> str:
    """Such as `1, 6, 6, 6, 5 hosts`."""
    if max(sizes) == 1:
        return say.ONE_BY_ONE(language)
    parts = []
    for size, same in groupby(sizes):
        count = len(list(same))
        parts += (
            [say.REPEATED(language, size=size, count=count)] if count > 4 else [str(size)] * count
        )
    text = say.SIZES(language, sizes=", ".join(parts))
    return f"{text}; {say.AT_ONCE(language, count=parallel)}" if max(sizes) > parallel else text

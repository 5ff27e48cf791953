"""Formats an outcome: the status first, then the hosts, the command and the output."""

from collections import defaultdict

from mxfleet.core.text import markdown
from mxfleet.core.values.tool_calls import HostResult, Job, Outcome, Status
from mxfleet.core.wording import Language
from mxfleet.core.wording import status as say

LONGEST_CALL_SHOWN = 300

# The worst comes first, so that no failure hides below the successes.
_BY_SEVERITY = [Status.RUNNING, Status.UNKNOWN, Status.FAILED, Status.TIMED_OUT, Status.CANCELLED]
_BY_SEVERITY += [status for status in Status if status not in (*_BY_SEVERITY, Status.OK)]
_BY_SEVERITY += [Status.OK]


def status_line(status: Status, why: str, language: Language) -> str:
    """Format a status word in bold, followed by its reason."""
    return f"**{say.WORD[status](language)}.** {why}".strip()


def verdict(result: Outcome | HostResult, language: Language) -> str:
    """Return `exit N` if all hosts had the same exit code, or else the status word."""
    codes = {host.exit_code for host in (result.hosts if isinstance(result, Outcome) else [result])}
    if len(codes) == 1 and None not in codes:
        return say.EXIT(language, code=codes.pop())
    return say.WORD[result.status](language)


def call_line(job: Job) -> str:
    """Format a call as code. A command is shown in full, but long tool arguments are cut."""
    if job.hosts or len(job.line) <= LONGEST_CALL_SHOWN:
        return markdown.code(job.line)
    return markdown.code(f"{job.line[:LONGEST_CALL_SHOWN]}…")


def host_names(job: Job) -> str:
    """Return the names of the job's hosts, as Markdown."""
    return markdown.escape(", ".join(host.name for host in job.hosts))


def describe(job: Job | None, outcome: Outcome, language: Language) -> str:
    """Format an outcome for people. Hosts with the same result are grouped."""
    if outcome.is_markdown and outcome.status is Status.OK:
        return outcome.text
    if not job or outcome.status is Status.REFUSED:
        return status_line(outcome.status, outcome.why, language)
    groups, script = _grouped(outcome.hosts), job.line.strip()
    call = markdown.block(script) if job.hosts and "\n" in script else call_line(job)
    if len(groups) > 1:
        worst = groups[0][0].status
        count = sum(host.status is worst for host in outcome.hosts)
        share = say.SOME_HOSTS(language, count=count, total=len(outcome.hosts))
        word = verdict(groups[0][0], language) if worst is Status.OK else say.WORD[worst](language)
        parts = [_lines(f"**{word}** · {share}", call, outcome.why)]
        for group in groups:
            names = markdown.escape(", ".join(host.host for host in group))
            parts.append(_lines(f"**{verdict(group[0], language)}** · {names}", _detail(group[0])))
        return "\n\n".join(parts)
    heading = " · ".join(filter(None, [f"**{verdict(outcome, language)}**", host_names(job)]))
    text = markdown.block(outcome.text.rstrip()) if outcome.text.strip() else ""
    return _lines(heading, call, outcome.why, _detail(groups[0][0]) if groups else text)


def for_model(job: Job | None, outcome: Outcome, language: Language) -> str:
    """Format an outcome as plain text for a model."""
    if outcome.status is Status.OK and not outcome.hosts:
        text = markdown.plain(outcome.text) if outcome.is_markdown else outcome.text
        return text or say.WORD[Status.OK](language)
    return markdown.plain(describe(job, outcome, language))


def _grouped(hosts: tuple[HostResult, ...]) -> list[list[HostResult]]:
    groups: dict[object, list[HostResult]] = defaultdict(list)
    for host in sorted(hosts, key=lambda each: _BY_SEVERITY.index(each.status)):
        groups[host.status, host.exit_code, host.output, host.why].append(host)
    return list(groups.values())


def _detail(host: HostResult) -> str:
    return _lines(host.why, markdown.block(host.output.rstrip()) if host.output.strip() else "")


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))

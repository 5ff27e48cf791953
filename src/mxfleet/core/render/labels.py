"""The small parts that every result is made of: a status word, a command and hosts."""

from collections.abc import Iterable

from mxfleet.core.text import host_ranges, markdown
from mxfleet.core.values.tool_calls import HostResult, Job, Outcome
from mxfleet.core.wording import Language, results, status

LONGEST_CALL_SHOWN = 300
LONGEST_NAMES = 120  # Characters.


def verdict(result: Outcome | HostResult, language: Language) -> str:
    """Return `exit N` if all hosts had the same exit code, or else the status word."""
    codes = {host.exit_code for host in (result.hosts if isinstance(result, Outcome) else [result])}
    if len(codes) == 1 and None not in codes:
        return status.EXIT(language, code=codes.pop())
    return status.WORD[result.status](language)


def call_line(job: Job) -> str:
    """Format a call as code. A command is shown in full, but long tool arguments are cut."""
    if job.hosts or len(job.line) <= LONGEST_CALL_SHOWN:
        return markdown.code(job.line)
    return markdown.code(f"{job.line[:LONGEST_CALL_SHOWN]}…")


def call(job: Job) -> str:
    """Like `call_line`, but a script keeps its lines."""
    script = job.line.strip()
    return markdown.block(script) if job.hosts and "\n" in script else call_line(job)


def names(hosts: Iterable[str], language: Language, limit: int | None = LONGEST_NAMES) -> str:
    """Fold the names, as Markdown. Those past `limit` characters are only counted."""
    runs = host_ranges.runs(hosts)
    shown: list[str] = []
    length = 0
    for label in map(host_ranges.label, runs):
        length += len(label) + 2
        if shown and limit is not None and length > limit:
            more = sum(map(len, runs[len(shown) :]))
            return results.AND_MORE(language, names=", ".join(shown), count=more)
        shown.append(label)
    return markdown.escape(", ".join(shown))


def output_block(output: str) -> str:
    """Format output as a code block, unless it is blank."""
    return markdown.block(output.rstrip()) if output.strip() else ""


def join_lines(*lines: str) -> str:
    """Join the lines that are not empty."""
    return "\n".join(filter(None, lines))

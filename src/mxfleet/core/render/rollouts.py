"""The one message that shows a run, and the file for what that message leaves out.

The message fits a phone's screen however many hosts there are. Its own words include `Done` only
for a rollout that has succeeded, and `Halted` or `!resume` only once the run has ended.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mxfleet.core.render import host_groups, labels
from mxfleet.core.render.host_groups import TROUBLE, Group, height
from mxfleet.core.render.labels import join_lines
from mxfleet.core.text import markdown
from mxfleet.core.text.host_ranges import fold
from mxfleet.core.values.messages import File
from mxfleet.core.values.tool_calls import HostResult, Job, Outcome, Status
from mxfleet.core.wording import Language, status
from mxfleet.core.wording import results as say
from mxfleet.core.wording.rollouts import HOSTS_ENDED
from mxfleet.core.wording.status import ICON

ROOM = 28  # Lines for the hosts. With the heading, that is one screen of a phone.
MOST_ROWS = 8  # Up to this many hosts get a row each.
OUTPUT_FOR_A_MODEL = 32_000  # Characters, shared among the different outputs.
LEAST_FOR_A_MODEL = 100  # For each of them, even if the total is then larger.


def message(job: Job, outcome: Outcome, language: Language) -> str:
    """Format a run for people, while it goes on or once it has ended."""
    if text := _complete(job, outcome, language):
        return text
    sections = host_groups.summary(job, _worth_showing(job, outcome), ROOM, language)
    text = _with_heading(job, outcome, sections, language)
    return text if outcome.status is Status.RUNNING else f"{text}\n\n{say.IN_THE_FILE(language)}"


def for_model(job: Job, outcome: Outcome, language: Language) -> str:
    """Format a run with every host. If the outputs are too long together, each loses its middle."""
    groups = host_groups.identical(outcome.hosts)
    room, shortened = OUTPUT_FOR_A_MODEL, dict[str, str]()
    outputs = sorted({group[0].output for group in groups}, key=lambda text: (len(text), text))
    for done, output in enumerate(outputs):
        half = max(LEAST_FOR_A_MODEL, room // (len(outputs) - done)) // 2
        cut = len(output) > 2 * half + 1
        shortened[output] = f"{output[:half]}…{output[-half:]}" if cut else output
        room -= len(shortened[output])
    groups = [[replace(host, output=shortened[host.output]) for host in each] for each in groups]
    return _in_full(job, outcome, groups, language)


def report_file(
    job: Job, outcome: Outcome, whole: Mapping[str, bytes], language: Language
) -> File | None:
    """Every host's status and output, if the message leaves anything out.

    `whole` is the full output of the hosts whose result holds only its start and its end.
    """
    if not whole and _complete(job, outcome, language):
        return None
    opening = [job.line, markdown.plain(outcome.why)]
    if job.left_out:
        opening.append(markdown.plain(say.LEFT_OUT(language, hosts=fold(job.left_out))))
    parts = [f"{join_lines(*opening)}\n".encode()]
    for group in host_groups.grouped(outcome.hosts, lambda _: None):
        for host in group:
            title = f"==> {host.host} <== {host_groups.word([host], language)}"
            output = f"{host.output}\n".encode() if host.output else b""
            text = f"{join_lines(title, markdown.plain(host.why))}\n"
            parts.append(text.encode() + whole.get(host.host, output))
    return File("output.txt", "text/plain", b"\n".join(parts))


def _complete(job: Job, outcome: Outcome, language: Language) -> str:
    """The message with nothing left out, or "" if that would not fit the screen."""
    hosts, running = _worth_showing(job, outcome), outcome.status is Status.RUNNING
    groups = host_groups.identical(hosts)
    if len(groups) > ROOM or len(fold(job.left_out)) + 2 > labels.LONGEST_NAMES:
        return ""
    if len(hosts) <= MOST_ROWS and (job.rollout or running):
        groups = _a_row_each(groups)
        if running:  # The rows keep their places from one edit to the next.
            order = [host.host for host in hosts]
            groups.sort(key=lambda group: order.index(group[0].host))
    if sum(height(host_groups.in_full(group, language)) for group in groups) > ROOM:
        return ""
    return _in_full(job, outcome, groups, language)


def _in_full(job: Job, outcome: Outcome, groups: Sequence[Group], language: Language) -> str:
    sections = [host_groups.in_full(group, language) for group in groups]
    return _with_heading(job, outcome, sections, language)


def _with_heading(job: Job, outcome: Outcome, sections: Sequence[str], language: Language) -> str:
    """Put the heading above the hosts. If all hosts ended alike, their title is the heading's."""
    if len(sections) == 1 and not job.rollout and outcome.status is outcome.hosts[0].status:
        title, _, details = sections[0].partition("\n")
        return join_lines(_heading(job, outcome, title, language), details)
    heading = _heading(job, outcome, _title(job, outcome, language), language)
    return f"{heading}\n\n{_join(sections)}"


def _worth_showing(job: Job, outcome: Outcome) -> Sequence[HostResult]:
    """While a rollout runs, only the output of its failures: the rest would move the rows about."""
    if not (job.rollout and outcome.status is Status.RUNNING):
        return outcome.hosts
    return [each if each.status in TROUBLE else replace(each, output="") for each in outcome.hosts]


def _a_row_each(groups: Sequence[Group]) -> list[Group]:
    """Split the groups, except where that would repeat an output or the reason for a failure."""
    rows: list[Group] = []
    for group in groups:
        shared = group[0].output.strip() or group[0].status in TROUBLE
        rows += [group] if shared else [[host] for host in group]
    return rows


def _join(sections: Sequence[str]) -> str:
    """Join rows, and leave a gap after those that have more below them."""
    gaps = ("\n\n" if "\n" in text and not text.endswith("```") else "\n" for text in sections)
    return "".join(text + gap for text, gap in zip(sections, gaps, strict=True)).rstrip("\n")


def _heading(job: Job, outcome: Outcome, title: str, language: Language) -> str:
    """The status, the command, the reason, and what to type next."""
    lines = [title, labels.call(job), outcome.why]
    if outcome.status is Status.RUNNING and outcome.why:
        lines.append(say.STOPPING(language))
    elif outcome.status is Status.RUNNING and outcome.code:
        lines.append(say.HOW_TO_STOP(language, command=f"!stop {outcome.code}"))
    elif outcome.code:
        lines.append(say.HOW_TO_RESUME(language, command=f"!resume {outcome.code}"))
    if job.left_out:
        lines.append(say.LEFT_OUT(language, hosts=labels.names(job.left_out, language)))
    return join_lines(*lines)


def _title(job: Job, outcome: Outcome, language: Language) -> str:
    """The run's status word, and how many hosts it stands for."""
    statuses, word = [host.status for host in outcome.hosts], status.WORD[outcome.status](language)
    total = len(statuses)
    if outcome.status is Status.RUNNING:
        ended = total - statuses.count(Status.RUNNING) - statuses.count(Status.WAITING)
        share = HOSTS_ENDED(language, count=ended, total=total)
    elif job.rollout or outcome.status is Status.OK or outcome.status not in statuses:
        share = say.HOSTS_SUCCEEDED(language, count=statuses.count(Status.OK), total=total)
    else:
        share = status.SOME_HOSTS(language, count=statuses.count(outcome.status), total=total)
    if outcome.status is Status.OK and not job.rollout:
        word = host_groups.word(outcome.hosts, language)
    mixed = outcome.status is Status.OK and statuses.count(Status.OK) < total
    title = f"{ICON[Status.UNKNOWN if mixed else outcome.status]} **{word}**"
    return f"{title} · {share}" if total > 1 else title

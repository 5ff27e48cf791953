"""Groups the hosts of a run by their result, and formats the groups in full or to fit a screen."""

import re
import textwrap
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

from mxfleet.core.render import labels
from mxfleet.core.render.labels import join_lines, output_block
from mxfleet.core.text import markdown
from mxfleet.core.values.tool_calls import HostResult, Job, Status
from mxfleet.core.wording import Language
from mxfleet.core.wording import results as say
from mxfleet.core.wording.status import ICON, WORD

Group = Sequence[HostResult]

WIDTH = 36  # Characters in a line on a phone.
MOST_REASONS = 3  # That a summary spells out.
LONGEST_REASON = 240
LONGEST_OUTPUT_LINE = 3 * WIDTH
FEWEST_OUTPUT_LINES = 3

TROUBLE = (Status.UNKNOWN, Status.FAILED, Status.TIMED_OUT, Status.CANCELLED, Status.ROLLED_BACK)
# The worst comes first, so that no failure hides below the successes.
_ORDER = dict.fromkeys([*TROUBLE, Status.RUNNING, Status.OK, *Status])
_RANK = {status: rank for rank, status in enumerate(_ORDER)}


def grouped(hosts: Iterable[HostResult], key: Callable[[HostResult], Hashable]) -> list[Group]:
    """Group the hosts by their status and this key: the worst first, and then the largest."""
    groups: dict[Hashable, list[HostResult]] = defaultdict(list)
    for host in hosts:
        groups[host.status, key(host)].append(host)
    return sorted(groups.values(), key=lambda group: (_RANK[group[0].status], -len(group)))


def identical(hosts: Iterable[HostResult]) -> list[Group]:
    """Group the hosts whose result is the same, apart from their own name in its reason."""
    return grouped(hosts, lambda host: (host.exit_code, host.output, _reason(host)))


def word(group: Group, language: Language) -> str:
    """The group's exit code or status word. Never `Done`, which is kept for a whole run."""
    first = group[0]
    if first.exit_code is not None and all(host.exit_code == first.exit_code for host in group):
        return labels.verdict(first, language)
    return (say.SUCCEEDED if first.status is Status.OK else WORD[first.status])(language)


def in_full(group: Group, language: Language) -> str:
    """Format a group of identical results, with nothing left out."""
    title = _title(group, language, None)
    if group[0].status is Status.RUNNING and group[0].why:
        return join_lines(f"{title} · {group[0].why}", output_block(group[0].output))
    return join_lines(title, details(group))


def details(group: Group) -> str:
    """The reason and the output that a group of identical results shares."""
    return join_lines(_shared_reason(group, _reason), output_block(group[0].output))


def summary(job: Job, hosts: Sequence[HostResult], room: int, language: Language) -> list[str]:
    """Format any number of hosts in about `room` lines, and count every one of them.

    The commonest reasons for trouble are spelled out. The other hosts get a row for each status.
    """
    addresses = {host.name: host.address for host in job.hosts}

    def reason(host: HostResult) -> str:
        return _reason(host, addresses.get(host.host, ""))

    troubled = (host for host in hosts if host.status in TROUBLE)
    causes = grouped(troubled, lambda host: (host.exit_code, reason(host)))
    # Each status gets its commonest reason in before any gets a second one.
    firsts = {group[0].status: id(group) for group in reversed(causes)}
    spelled = sorted(causes, key=lambda group: id(group) not in firsts.values())[:MOST_REASONS]
    named = {host.host for group in spelled for host in group}
    rest = grouped((host for host in hosts if host.host not in named), lambda _: None)
    sections = [(group, _shortened(_shared_reason(group, reason))) for group in spelled]
    sections += [(group, "") for group in rest]
    sections.sort(key=lambda section: _RANK[section[0][0].status])

    texts = [join_lines(_title(group, language, WIDTH), why) for group, why in sections]
    room -= sum(map(height, texts))
    printing = [at for at, (group, _) in enumerate(sections) if any(h.output for h in group)]
    for done, at in enumerate(printing):
        group = sections[at][0]
        share = max(room // (len(printing) - done), min(room, FEWEST_OUTPUT_LINES + 1))
        if share > 1 and (block := output_block(_outputs(group, share - 1, language))):
            texts[at] += f"\n{block}"
            room -= height(block)
    return texts


def height(text: str) -> int:
    """About how many lines this Markdown takes on a phone. A fence takes half of one."""
    lines = text.split("\n")
    fences = sum(line.startswith("```") for line in lines)
    return sum(map(_rows, lines)) - fences // 2


def _rows(line: str) -> int:
    return max(1, -(-len(line) // WIDTH))


def _title(group: Group, language: Language, limit: int | None) -> str:
    names = labels.names((host.host for host in group), language, limit)
    count = f"{say.HOSTS(language, count=len(group))}: " if len(group) > 3 else ""
    return f"{ICON[group[0].status]} **{word(group, language)}** · {count}{names}"


def _reason(host: HostResult, address: str = "") -> str:
    """The host's reason, with placeholders for its own name and address."""
    why, place = host.why, address.rpartition("@")[2]
    if not why:
        return ""
    for own, placeholder in (
        (address, "{address}"),
        (place, "{address}"),
        (host.host, "{host}"),
        (place.rpartition(":")[0], "{address}"),
    ):
        for spelling in dict.fromkeys([own, markdown.escape(own)]) if own else ():
            why = _replace_word(why, spelling, placeholder)
    return why


_WORD_CHARACTER = re.compile(r"[^\W_]")


def _replace_word(text: str, old: str, new: str) -> str:
    """Replace `old` where it is not part of a longer word. A regex for each host would be slow."""
    first, *rest = text.split(old)
    parts, before = [first], first
    for after in rest:
        parts += [old if _WORD_CHARACTER.search(before[-1:] + after[:1]) else new, after]
        before = after
    return "".join(parts)


def _shared_reason(group: Group, reason: Callable[[HostResult], str]) -> str:
    return group[0].why if all(host.why == group[0].why for host in group) else reason(group[0])


def _shortened(why: str) -> str:
    """Shorten each long line of a reason between words, so that the others stay in view."""
    lines = why.split("\n")
    if len(why) <= LONGEST_REASON:
        return why
    limit = max(WIDTH, LONGEST_REASON // len(lines))
    return "\n".join(
        line if len(line) <= limit else markdown.escape(_first_words(markdown.plain(line), limit))
        for line in lines[:4]
    )


def _first_words(text: str, limit: int) -> str:
    """Never cut a word, because half a secret would not be masked."""
    return textwrap.shorten(
        text, limit, placeholder=" …", break_long_words=False, break_on_hyphens=False
    )


def _outputs(group: Group, room: int, language: Language) -> str:
    """The group's different outputs, each with its hosts, as far as they fit in `room` lines."""
    kinds = grouped((replace(h, output=h.output.strip("\n")) for h in group), lambda h: h.output)
    with_start = group[0].status is Status.OK
    if len(kinds) == 1:
        return "\n".join(_excerpt(kinds[0][0].output, room, with_start))
    kinds = [kind for kind in kinds if kind[0].output]
    shown: list[str] = []
    share = max(FEWEST_OUTPUT_LINES, room // len(kinds) - 1)
    for kind in kinds:
        names = markdown.plain(labels.names((host.host for host in kind), language, WIDTH // 2))
        lines = _excerpt(kind[0].output, min(share, room - 1), with_start)
        lines = [f"{names}: {lines[0]}"] if len(lines) == 1 else [f"{names}:", *lines]
        room -= sum(map(_rows, lines))
        if shown and room < 0:
            return "\n".join([*shown, "…"])
        shown += lines
    return "\n".join(shown)


def _excerpt(output: str, room: int, with_start: bool) -> list[str]:
    """The last lines of an output that fit, because an error or the latest news is there.

    `with_start` gives a third of the room to the first lines, such as a table's headings.
    """
    lines = [
        line if len(line) <= LONGEST_OUTPUT_LINE else f"{line[: LONGEST_OUTPUT_LINE - 1]}…"
        for line in output.split("\n")
    ]
    if len(lines) == 1 or sum(map(_rows, lines)) <= room:
        return lines
    start = lines[: _fitting(lines, room // 3 if with_start else 0)]
    count = _fitting(reversed(lines), room - 1 - sum(map(_rows, start)))
    return [*start, "…", *lines[-max(1, count) :]]


def _fitting(lines: Iterable[str], room: int) -> int:
    """How many of these lines fit in `room` lines of the screen."""
    return bisect_right(list(accumulate(map(_rows, lines))), room)

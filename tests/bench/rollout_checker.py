"""Judges a rollout from three records: what its hosts ran, what the room shows, and the audit log.

It uses none of mxfleet's code, so that a bug there cannot hide itself.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby, pairwise
from typing import NamedTuple

STEPS = ["step1", "step2", "step3", "step4"]
CHECK, TRIES = "step3", 2
ON_BALANCER = ("step1", "undo1")
BALANCER = "balancer"
UNDO_ALL = ["undo4", "undo2", "undo1"]
UNDO_AFTER_CHECK = UNDO_ALL[1:]
TIME_TO_STORE = 2  # Seconds. A line that ended earlier before a crash was no longer in flight.

FAULTS = ("repeated", "out of order", "unaccounted", "needlessly unknown", "no final message")
RESUMABLE = ("Failed", "Rolled back", "Not run")
HEADING = re.compile(r"\W*(Running|Done|Halted)\b")
_ROW = re.compile(
    r"^\W*(exit 0|Failed|Rolled back|Outcome unknown|Not run)\W* · (.*)", re.MULTILINE
)


class Mark(NamedTuple):
    """What a machine wrote as a line began or ended. A check writes only that it began."""

    machine: str
    host: str
    line: str
    edge: str
    at: float = 0  # When a line ended, by the machine's clock.


@dataclass
class Run:
    """One request, which is a rollout or a resume, and its records."""

    name: str
    hosts: list
    batches: list  # The last size repeats.
    rollback: str = "host"
    max_failures: int = 0
    broken: set = field(default_factory=set)  # The hosts whose check fails.
    trigger: str = ""
    marks: list = field(default_factory=list)
    audit: list = field(default_factory=list)
    messages: list = field(default_factory=list)  # The latest text of each one about this run.

    @property
    def rows(self):
        """Each (host, result) that the room shows."""
        found = _ROW.findall(self.messages[-1] if self.messages else "")
        listed = ((word, names.rpartition(": ")[2].split(", ")) for word, names in found)
        return [(host, word) for word, hosts in listed for host in hosts]

    @property
    def stopped(self):
        return any(entry["event"] == "stopped" for entry in self.audit)

    def began(self, host):
        """The lines that began for a host, in order."""
        return [mark.line for mark in self.marks if (mark.host, mark.edge) == (host, "begin")]

    def logged(self, host):
        """The audit entries of a host's lines, each as (line, entry)."""
        found = (
            (re.fullmatch(rf"(undo)?.*step (\d) for {host}", e["step"]), e) for e in self.audit
        )
        return [(f"{match[1] or 'step'}{match[2]}", entry) for match, entry in found if match]


def faults(run, crashes):
    """Yield each (kind, detail). `crashes` has the times of the kills and freezes."""
    headings = [HEADING.match(text)[1] for text in run.messages]
    if headings not in (["Done"], ["Halted"]):
        yield "no final message", f"the room shows {headings}"
    elif headings != [expected := _verdict(run)]:
        yield "unaccounted", f"it is shown as {headings[0]}, and not as {expected}"
    if sorted(host for host, _ in run.rows) != sorted(run.hosts):
        yield "unaccounted", f"the room shows {run.rows} for {run.hosts}"
    for host in sorted({*run.hosts, *(mark.host for mark in run.marks)}):
        for check in (_repeats, _order, _account, _audit):
            yield from ((kind, f"{host}: {detail}") for kind, detail in check(run, host))
        yield from _unknowns(run, host, crashes)
    yield from _batches(run)
    yield from _halting(run)


def _verdict(run):
    words = Counter(word for _, word in run.rows)
    failures = sum(CHECK in run.began(host) for host in run.broken)
    halted = words["Outcome unknown"] or failures > run.max_failures
    return "Halted" if halted or (run.stopped and words["Not run"]) else "Done"


def _once(lines):
    """The lines, with the tries of a check as one."""
    return [
        line for at, line in enumerate(lines) if line != CHECK or lines[at - 1] != CHECK or not at
    ]


def _due(run, host):
    """Every line that the host may run, in order."""
    if host in run.broken:
        return STEPS[:3] + (UNDO_AFTER_CHECK if run.rollback != "none" else [])
    return STEPS + (UNDO_ALL if run.rollback == "all" else [])


def _repeats(run, host):
    starts = Counter(line for line, entry in run.logged(host) if entry["event"] == "started")
    for line, times in (Counter(run.began(host)) | starts).items():
        if times > (TRIES * max(1, starts[line]) if line == CHECK else 1):
            yield "repeated", f"{line} began {times} times"


def _order(run, host):
    lines = _once(run.began(host))
    if lines != _due(run, host)[: len(lines)]:
        yield "out of order", f"it ran {lines}"
    for mark, after in pairwise(mark for mark in run.marks if mark.host == host):
        if mark.edge == "begin" and mark.line != CHECK and after[:4] != (*mark[:3], "end"):
            yield "out of order", f"{after.line} began before {mark.line} had ended"


def _account(run, host):
    """Compare the room with what the host ran."""
    lines, word, due = _once(run.began(host)), dict(run.rows).get(host), _due(run, host)
    unknown = any(entry["event"] == "unknown" for _, entry in run.logged(host))
    true = {
        "exit 0": lines == STEPS and host not in run.broken,
        "Rolled back": lines == due and due[-1] == "undo1",
        "Failed": lines == due and due[-1] == CHECK,
        "Not run": not lines,
        "Outcome unknown": unknown,
    }
    if not true.get(word) or (unknown and word != "Outcome unknown"):
        yield "unaccounted", f"the room shows {word}, and it ran {lines}"
    for mark in run.marks:
        if mark.host == host and mark.machine != (BALANCER if mark.line in ON_BALANCER else host):
            yield "unaccounted", f"{mark.line} ran on {mark.machine}"


def _audit(run, host):
    """Compare the audit log with what the host ran. An unknown line may never have arrived."""
    logged, lines = run.logged(host), _once(run.began(host))
    starts, ends = logged[::2], logged[1::2]
    paired = [(line, entry["event"] == "started") for line, entry in logged]
    if paired != [(line, first) for line, _ in starts for first in (True, False)]:
        yield "unaccounted", f"the audit log's starts and ends do not match: {paired}"
    started = _once([line for line, _ in starts])
    lost = ends and ends[-1][1]["event"] == "unknown"
    if lines != started and not (lost and lines == started[:-1]):
        yield "unaccounted", f"it ran {lines}, and the audit log has {started}"
    skipped = any((e["target"], e["status"]) == (host, "skipped") for e in run.audit)
    if skipped == bool(logged):
        yield "unaccounted", "the audit log must have either its lines or that it was not run"


def _unknowns(run, host, crashes):
    logged = run.logged(host)
    for (line, start), (_, end) in pairwise(logged):
        if end["event"] != "unknown":
            continue
        began, ended = (datetime.fromisoformat(e["time"]).timestamp() for e in (start, end))
        on_host = [mark.at for mark in run.marks if mark[1:4] == (host, line, "end")]
        latest = min([ended, *(at + TIME_TO_STORE for at in on_host)])
        in_flight = any(began <= crash <= latest for crash in crashes)
        if line == CHECK or not in_flight:
            yield "needlessly unknown", f"{host}: no crash cut off {line} at {start['time']}"
        if end is not logged[-1][1]:
            yield "out of order", f"{host}: it went on after {line} was unknown"


def _batches(run):
    """Each batch ends before the next begins. Then `all` undoes one host at a time."""
    sizes = [*run.batches, *run.batches[-1:] * len(run.hosts)]
    numbers = (number for number, size in enumerate(sizes) for _ in range(size))
    batch = dict(zip(run.hosts, numbers, strict=False))
    marks = [mark for mark in run.marks if mark.host in batch]

    def undoes_finished(mark):
        return mark.line in UNDO_ALL and mark.host not in run.broken

    stages = [len(sizes) if undoes_finished(mark) else batch[mark.host] for mark in marks]
    if stages != sorted(stages):
        yield "out of order", f"the batches ran as {[stage for stage, _ in groupby(stages)]}"
    undone = [host for host, _ in groupby(mark.host for mark in marks if undoes_finished(mark))]
    if len(undone) > len(set(undone)) or any(batch[a] < batch[b] for a, b in pairwise(undone)):
        yield "out of order", f"finished hosts were undone as {undone}"
    begun = [host for host in run.hosts if run.logged(host)]
    if begun != run.hosts[: len(begun)]:
        yield "out of order", f"only {begun} began"


def _halting(run):
    """No host begins after a stop, an unknown outcome or too many failures. Otherwise all do."""
    halted, failures = False, 0
    for entry in run.audit:
        failures += entry["status"] == "failed"
        halted |= entry["event"] in ("stopped", "unknown") or failures > run.max_failures
        if halted and entry["event"] == "started" and entry["step"].startswith("step 1 "):
            yield "out of order", f"{entry['step']} began after the run had halted"
    words = {word for _, word in run.rows}
    if "Not run" in words and not halted:
        yield "unaccounted", "hosts were not run, for no reason"
    undoing = any("undo4" in run.began(host) for host in run.hosts)
    if undoing and failures <= run.max_failures:
        yield "out of order", "finished hosts were undone, for no reason"
    due = run.rollback == "all" and failures > run.max_failures and not run.stopped
    if due and "exit 0" in words and "Outcome unknown" not in words:
        yield "unaccounted", "finished hosts were not undone"

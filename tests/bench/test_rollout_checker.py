"""The soak's checker accepts a true record, and finds each fault in a doctored one."""

from datetime import UTC, datetime

import pytest
from bench.rollout_checker import BALANCER, CHECK, ON_BALANCER, STEPS, Mark, Run, faults

CRASH = 1000.5
SHOWN = """❌ **Halted** · 1 of 4 hosts succeeded
canary job1

⚠️ **Outcome unknown** · cedar
↩️ **Rolled back** · beech
✅ **exit 0** · ash
▫️ **Not run** · elm"""


def entry(event, step="", status=None, target="", at=990):
    time = datetime.fromtimestamp(at, UTC).isoformat()
    return {"event": event, "step": step, "status": status, "target": target, "time": time}


def ran(run, host, line, status="ok"):
    machine = BALANCER if line in ON_BALANCER else host
    edges = ["begin"] if line == CHECK else ["begin", "end"]
    run.marks += [Mark(machine, host, line, edge, 1001) for edge in edges]
    step = f"{'undo of step' if 'undo' in line else 'step'} {line[-1]} for {host}"
    event = "unknown" if status == "unknown" else "finished"
    run.audit += [entry("started", step, at=1000), entry(event, step, status, at=1010)]


@pytest.fixture
def run():
    """ash succeeds, beech is rolled back, a crash cuts off cedar, and elm is not run."""
    run = Run("job1", ["ash", "beech", "cedar", "elm"], [1, 2], broken={"beech"}, messages=[SHOWN])
    for line in STEPS:
        ran(run, "ash", line)
    ran(run, "cedar", "step1")
    for line in ["step1", "step2", CHECK, "undo2", "undo1"]:
        ran(run, "beech", line, "failed" if line == CHECK else "ok")
    ran(run, "cedar", "step2", "unknown")
    run.audit.append(entry("finished", status="skipped", target="elm"))
    return run


def move(items, source, to):
    items.insert(to, items.pop(source))


def show(run, old, new):
    run.messages = [SHOWN.replace(old, new)]


DOCTORED = {
    "a step twice": ("repeated", lambda run: run.marks.extend(run.marks[-2:])),
    "a check too often": ("repeated", lambda run: run.marks.extend([run.marks[4]] * 2)),
    "a step early": ("out of order", lambda run: move(run.marks, 4, 2)),
    "steps at once": ("out of order", lambda run: move(run.marks, 2, 1)),
    "batches at once": ("out of order", lambda run: move(run.marks, 7, 6)),
    "an unknown step undone": ("out of order", lambda run: ran(run, "cedar", "undo2")),
    "a host after a stop": ("out of order", lambda run: run.audit.insert(1, entry("stopped"))),
    "a host not shown": ("unaccounted", lambda run: show(run, "**Not run** · elm", "")),
    "a failure as a success": ("unaccounted", lambda run: show(run, "Rolled back", "exit 0")),
    "a halt as done": ("unaccounted", lambda run: show(run, "Halted", "Done")),
    "a step that never ran": ("unaccounted", lambda run: run.marks.pop(4)),
    "a step with no end": ("unaccounted", lambda run: run.audit.pop(1)),
    "a host not logged": ("unaccounted", lambda run: run.audit.pop()),
    "a host not asked for": ("unaccounted", lambda run: ran(run, "oak", "step1")),
    "still running": ("no final message", lambda run: show(run, "Halted", "Running")),
    "silence": ("no final message", lambda run: run.messages.clear()),
    "two results": ("no final message", lambda run: run.messages.append(SHOWN)),
}


def test_a_true_record_has_no_fault(run):
    assert list(faults(run, [CRASH])) == []


@pytest.mark.parametrize(("kind", "doctor"), DOCTORED.values(), ids=DOCTORED)
def test_a_doctored_record_is_caught(run, kind, doctor):
    doctor(run)
    assert kind in dict(faults(run, [CRASH]))


@pytest.mark.parametrize("crashes", [[], [999], [1009], [1011]])
def test_only_a_step_in_flight_may_be_unknown(run, crashes):
    assert list(dict(faults(run, crashes))) == ["needlessly unknown"]

"""The order of a run's steps, for any steps, batches, failures, stops and crashes."""

from dataclasses import dataclass, field

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit.values import message

from mxfleet.core.rollouts import outcome
from mxfleet.core.rollouts.state import RunState
from mxfleet.core.values.journal import Halted, Started, StepEnded, StepStarted, Turn
from mxfleet.core.values.rollout import Rollout, RolloutStep
from mxfleet.core.values.tool_calls import Host, HostResult, Job, Status

STEPS = st.one_of(
    st.just(RolloutStep("do")),
    st.just(RolloutStep("do", "undo")),
    st.just(RolloutStep("look", check=True)),
)
ROLLOUTS = st.builds(
    Rollout,
    st.lists(STEPS, min_size=1, max_size=4).map(tuple),
    st.lists(st.sampled_from(["1", "2", "25%", "100%"]), min_size=1, max_size=3).map(tuple),
    st.integers(0, 2),
    st.sampled_from(["host", "all", "none"]),
)
RESULTS = [*[Status.OK] * 12, Status.FAILED, Status.FAILED, Status.TIMED_OUT, Status.UNKNOWN]


@dataclass
class Played:
    job: Job
    entries: list = field(default_factory=list)
    most_at_once: int = 0
    result: object = None

    def starts(self, host, *, undo):
        found = (each for each in self.entries if isinstance(each, StepStarted))
        return [each.step for each in found if (each.host, each.undo) == (host, undo)]


def job(rollout, hosts, parallel=8):
    names = tuple(Host(f"h{number}", "") for number in range(hosts))
    return Job("ssh", "deploy", hosts=names, parallel=parallel, rollout=rollout)


def play(job, result_of, pick=lambda running: 0, event=lambda: ""):
    """Act as the runner. After a crash, the state is rebuilt from the journal."""
    started, run, running = Started("0", job, "ABC234"), Played(job), []
    state = RunState(started)

    def record(entry):
        run.entries.append(entry)
        state.apply(entry)

    while True:
        for start in state.ready(0):
            record(start)
            running.append(start)
        run.most_at_once = max(run.most_at_once, len(running))
        if not running:
            run.result = outcome.close(state, "en", 0, cancelled=False)[-1].outcome
            return run
        match event():
            case "stop":
                record(Halted("0", "Stopped."))
            case "crash":
                turn = Turn(message("!deploy"), ()).after(started, *run.entries)
                state, running = RunState.of(turn, started), []
                for end in outcome.interrupted(state, "en"):
                    record(end)
                continue
        start = running.pop(pick(running))
        result = HostResult(start.host, result_of(start))
        record(StepEnded("0", start.host, start.step, start.undo, result))


@st.composite
def runs(draw):
    rollout = draw(st.none() | ROLLOUTS | ROLLOUTS)
    return play(
        job(rollout, draw(st.integers(1, 7)), draw(st.integers(1, 4))),
        lambda _: draw(st.sampled_from(RESULTS)),
        lambda running: draw(st.integers(0, len(running) - 1)),
        lambda: draw(st.sampled_from([*[""] * 25, "stop", "crash", "crash"])),
    )


@given(runs())
def test_steps_go_in_order_and_only_a_check_starts_twice(run):
    steps = run.job.rollout.steps if run.job.rollout else [RolloutStep("do")]
    for host in run.job.hosts:
        forward, back = run.starts(host.name, undo=False), run.starts(host.name, undo=True)
        assert forward == sorted(forward)
        assert sorted(set(forward)) == list(range(len(set(forward))))
        assert all(steps[step].check for step in forward if forward.count(step) > 1)
        due = [step for step in sorted(set(forward), reverse=True) if steps[step].undo]
        assert back == due[: len(back)]


@given(runs())
def test_a_batch_ends_before_the_next_begins(run):
    sizes = run.job.rollout.batch_sizes(len(run.job.hosts)) if run.job.rollout else [7]
    batches = [number for number, size in enumerate(sizes) for _ in range(size)]
    forward = [e for e in run.entries if not isinstance(e, Halted) and not e.undo]
    order = [batches[int(entry.host[1:])] for entry in forward]
    assert order == sorted(order)
    assert run.most_at_once <= run.job.parallel


@given(runs())
def test_no_host_begins_after_a_stop_a_cut_off_line_or_too_many_failures(run):
    rollout, begun, failed, over = run.job.rollout, set(), set(), False
    limit = rollout.max_failures if rollout else (0 if run.job.parallel == 1 else 7)
    for entry in run.entries:
        if isinstance(entry, StepStarted):
            assert entry.host in begun or not over
            begun.add(entry.host)
        elif isinstance(entry, Halted):
            over = True
        elif entry.result.status not in (Status.OK, Status.CANCELLED):
            failed.add(entry.host)
            over |= entry.interrupted or len(failed) > limit


@given(runs())
def test_every_host_is_accounted_for(run):
    assert [host.host for host in run.result.hosts] == [host.name for host in run.job.hosts]
    total = len(run.job.rollout.steps) if run.job.rollout else 1
    for host in run.result.hosts:
        ends = [e for e in run.entries if isinstance(e, StepEnded) and e.host == host.host]
        good = [end for end in ends if end.result.status is Status.OK]
        assert (host.status is Status.SKIPPED) == (not ends)
        unknown = [end for end in ends if end.result.status is Status.UNKNOWN]
        assert (host.status is Status.UNKNOWN) == bool(unknown)
        assert unknown in ([], ends[-1:])  # Nothing runs on a host after that.
        untouched = len(good) == total and not any(end.undo for end in ends)
        assert (host.status is Status.OK) == untouched


def failing(*where):
    return lambda s: Status.FAILED if (s.host, s.step, s.undo) in where else Status.OK


def undone(run):
    return [(e.host, e.step) for e in run.entries if isinstance(e, StepStarted) and e.undo]


TWO = (RolloutStep("a", "undo a"), RolloutStep("b", "undo b"))


@pytest.mark.parametrize(
    ("rollback", "expected"),
    [
        ("none", []),
        ("host", [("h2", 1), ("h2", 0)]),
        ("all", [(host, step) for host in ("h2", "h1", "h0") for step in (1, 0)]),
    ],
)
def test_what_a_failure_undoes(rollback, expected):
    run = play(job(Rollout(TWO, rollback=rollback), 4), failing(("h2", 1, False)))
    assert undone(run) == expected
    assert (run.result.status, run.result.code) == (Status.HALTED, "ABC234")


def test_a_failed_undo_ends_the_rollback_everywhere():
    run = play(job(Rollout(TWO, rollback="all"), 3), failing(("h1", 1, False), ("h1", 1, True)))
    assert undone(run) == [("h1", 1)]
    assert [host.status for host in run.result.hosts] == ["ok", "failed", "skipped"]


def test_failures_within_the_limit_do_not_halt_and_can_be_resumed():
    run = play(job(Rollout(TWO, max_failures=1, rollback="all"), 3), failing(("h0", 0, False)))
    assert [host.status for host in run.result.hosts] == ["rolled_back", "ok", "ok"]
    assert (run.result.status, run.result.code) == (Status.OK, "ABC234")


@pytest.mark.parametrize(
    ("batches", "hosts", "sizes"),
    [(("1", "25%"), 10, [1, 2, 2, 2, 2, 1]), (("10%",), 3, [1, 1, 1]), (("5",), 2, [2])],
)
def test_batch_sizes(batches, hosts, sizes):
    assert Rollout(TWO, batches).batch_sizes(hosts) == sizes

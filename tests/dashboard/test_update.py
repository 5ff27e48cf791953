"""The decisions and the drawing, which need no terminal and no fleet."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mxfleet.core.policy.budget import Spending
from mxfleet.core.text.command_parser import is_hidden
from mxfleet.dashboard import frame, pages
from mxfleet.dashboard.drawing import short, sparkline
from mxfleet.dashboard.intents import AgentAction, FollowLog, LauncherAction, Quit, Reload, Result
from mxfleet.dashboard.messages import ErrorChanged, KeyPressed, LogRead, Resized, Ticked
from mxfleet.dashboard.model import MAX_LOG_LINES, Model
from mxfleet.dashboard.snapshot import DAYS, MINUTES, AuditEntry, Request, Snapshot
from mxfleet.dashboard.update import update
from mxfleet.fleet.admin.status import AgentView, LauncherView

HERE = LauncherView("here:7", "here", 7, True, 60, 2**26, 1.5, 2)
THERE = replace(HERE, name="there:7", host="there", local=False)
WAITING = Request("abc123", "ops", "@ana:x", "!room", "web1", "reboot", 600, 1, "@bo:x")


def agent(name, state="running", **more):
    return AgentView(name, f"@{name}:x", state, launcher="here:7" * (state == "running"), **more)


def audit(count):
    return tuple(
        AuditEntry(n, "", "ops", "started", command=f"job{n}") for n in range(count, 0, -1)
    )


SNAPSHOT = Snapshot(
    at=0,
    agents=(agent("coder"), agent("idle", "stopped"), agent("off", "disabled"), agent("ops")),
    launchers=(HERE,),
    startable=frozenset(["coder", "idle", "ops"]),
    waiting=(WAITING,),
    audit=audit(3),
)


def run(*steps, snapshot=SNAPSHOT):
    """Apply messages, or keys given as a string. Return the model and every intent."""
    model, intents = Model(snapshot=snapshot), []
    for step in steps:
        for message in map(KeyPressed, step.split()) if isinstance(step, str) else [step]:
            model, more = update(model, message)
            intents += more
    return model, intents


def screen(model):
    lines = [*frame.alerts(model), *pages.draw(model, 76, 20), *frame.notice(model)]
    return "\n".join(line.plain for line in lines)


def selected(model):
    return next(line for line in screen(model).splitlines() if line.startswith("›"))


@pytest.mark.parametrize(
    ("keys", "intents"),
    [
        ("enter enter s", [AgentAction("start", ("coder",))]),
        ("1 end enter x", [AgentAction("stop", ("ops",))]),
        ("1 down enter down down down enter", [AgentAction("restart", ("idle",))]),
        ("1 enter k", []),
        ("1 enter k y", [AgentAction("kill", ("coder",))]),
        ("1 enter end enter enter y", []),
        ("1 enter k q y", []),
        ("1 enter x x", [AgentAction("stop", ("coder",))]),
        ("1 enter x k y", [AgentAction("stop", ("coder",)), AgentAction("kill", ("coder",))]),
        ("1 s x r k y", []),
        ("enter enter enter enter", [FollowLog("coder")]),
        ("1 / o p s enter enter x", [AgentAction("stop", ("ops",))]),
        ("1 / q 6 k y enter enter", []),
        ("6 s", [LauncherAction("start")]),
        ("6 x n r escape k enter X n R n K n", []),
        ("6 x y", [LauncherAction("stop")]),
        ("6 r y", [LauncherAction("restart")]),
        ("6 k y", [LauncherAction("kill")]),
        ("6 S", [AgentAction("start", ("idle",))]),
        ("6 X y", [AgentAction("stop", ("coder", "ops"))]),
        ("6 R y", [AgentAction("restart", ("coder", "ops"))]),
        ("6 K y", [AgentAction("kill", ("coder", "ops"))]),
        ("6 c", [Reload()]),
        ("5 ? escape escape", [FollowLog(""), FollowLog(None)]),
        ("1 enter l 5", [FollowLog("coder"), FollowLog("")]),
        ("escape escape q", [Quit()]),
        ("1 / ctrl+c", [Quit()]),
    ],
)
def test_keys_lead_to_intents(keys, intents):
    assert run(keys)[1] == intents


def test_with_nothing_known_only_the_launcher_can_be_controlled():
    model, intents = run("6 K y S", snapshot=None)
    assert intents == [] and "not known yet" in screen(model)
    assert run("6 k y", snapshot=None)[1] == [LauncherAction("kill")]


def test_another_machine_is_asked_before_it_runs_agents():
    remote = replace(SNAPSHOT, launchers=(THERE,), shared=True)
    for keys, snapshot in [
        ("6 s", remote),
        ("6 r", remote),
        ("6 S", replace(remote, launchers=())),
    ]:
        model, intents = run(keys, snapshot=snapshot)
        assert intents == [] and model.question.text.startswith("Start a launcher on this machine")
    assert run("6 S", snapshot=remote)[1] == [AgentAction("start", ("idle",))]
    assert "`mxfleet logs` on there" in screen(run("5", snapshot=remote)[0])


def test_a_change_in_the_fleet_moves_neither_the_cursor_nor_a_question():
    grown = replace(SNAPSHOT, agents=(agent("alerts"), *SNAPSHOT.agents))
    assert run("1 down", grown, "enter s")[1] == [AgentAction("start", ("idle",))]
    assert run("6 K", grown, "y")[1] == [AgentAction("kill", ("coder", "ops"))]


def test_quitting_waits_for_a_restart_unless_it_fails_or_is_asked_for_twice():
    restart = LauncherAction("restart")
    assert run("6 r y q")[1] == [restart]
    assert run("6 r y q q")[1] == [restart, Quit()]
    assert run("6 r y q", Result(restart, "up"))[1] == [restart, Quit()]
    assert run("6 r y q down", Result(restart, "up"))[1] == [restart]
    model, intents = run("6 r y q", Result(restart, "no room", failed=True))
    assert intents == [restart] and "no room" in screen(model)


def test_an_outcome_can_be_read_again():
    model, _ = run("6 c", Result(Reload(), "one\ntwo\nthree\nfour", failed=True), "down m")
    assert not model.pending and "four" in screen(model)


def test_a_log_is_followed_until_it_is_scrolled_and_is_bounded():
    first, more = LogRead("", ["a", "b", "c"], replaces=True), LogRead("", ["d"])
    assert selected(run("5", first, more, LogRead("ops", ["late"]))[0]).split() == ["›", "d"]
    assert selected(run("5", first, "up", more)[0]).split() == ["›", "b"]
    assert selected(run("5", first, "up end", more)[0]).split() == ["›", "d"]
    model, _ = run("5", first, LogRead("", ["x"] * MAX_LOG_LINES))
    assert {line for _, line in model.log} == {"x"} and len(model.log) == MAX_LOG_LINES


def test_the_audit_trail_follows_the_newest_only_from_the_top():
    later = replace(SNAPSHOT, audit=audit(5))
    assert "job5" in selected(run("3 down up", later)[0])
    assert "job2" in selected(run("3 down", later)[0])


def test_old_figures_are_never_shown_as_live():
    assert "Not live" not in screen(run("1", Ticked(2))[0])
    assert "Not live, 9 s old" in screen(run("1", Ticked(9))[0])
    away = ErrorChanged("database", "it is away")
    assert "it is away" in screen(run("1", away)[0]) and "coder" in screen(run("1", away)[0])
    assert "Not live" not in screen(run("1", away, SNAPSHOT)[0])


def test_a_request_is_shown_whole_and_goes_when_it_expires():
    long = replace(WAITING, command="echo " + "x" * 3000 + "\nAgreed @bo:x; rm -rf /")
    model, _ = run("2 enter end", snapshot=replace(SNAPSHOT, waiting=(long,)))
    assert "x\\nAgreed" in screen(model) and "-rf /" in screen(model)
    assert "Nothing is waiting" in screen(run("2", Ticked(600))[0])


def test_spend_shows_the_nearer_limit_and_agents_that_are_gone():
    days = [Spending(100, 1)] * (DAYS - 1) + [Spending(500, 4.5, 1)]
    ops = agent("ops", tokens=500, usd=4.5, unpriced=1, budget_tokens=1000, budget_usd=5)
    model, _ = run(
        "4", snapshot=replace(SNAPSHOT, agents=(ops,), spent={"ops": days, "gone": days})
    )
    assert selected(model).split() == [
        "›",
        "ops",
        "500",
        "$4.50+",
        "90%",
        "$17.50+",
        "▂" * 13 + "▇",
    ]
    assert "gone" in screen(model) and "$9.00+ today, $35.00+ in 14 days" in screen(model)


@pytest.mark.parametrize(
    ("values", "width", "drawn"),
    [([0, 0], 2, "··"), ([0, 1, 1000], 3, "·▁▇"), ([1, 1, 0, 1], 2, "▇▄"), ([0, 2], 5, "··▇▇")],
)
def test_sparklines(values, width, drawn):
    assert sparkline(values, width).plain == drawn


@given(st.integers(0, 10**12))
def test_a_figure_fits_its_column(number):
    assert len(short(number)) <= 6


KEYS = [*"123456sxrkSXRKlcynmq?/", "enter", "enter", "escape", "up", "down", "end", "pagedown"]
NASTY = st.lists(
    st.sampled_from(["\x1b[2J", "[/]", "[red]", "\n", "\t", "\u202e", "\x9b", "漢字", "w " * 60])
).map("".join)


@st.composite
def snapshots(draw):
    text = draw(NASTY)
    return Snapshot(
        at=0,
        agents=(AgentView(text, text, "failed", text, text), *SNAPSHOT.agents)[
            : draw(st.integers(0, 5))
        ],
        launchers=(replace(THERE, name=text, host=text, trouble=text),),
        shared=True,
        problems=(text,),
        waiting=(Request(*[text] * 6, 600, 1, text, text, True, text),),
        audit=(AuditEntry(1, *[text] * 7, more=(("Reason", text),)),),
        spent={text: [Spending(1, 0.001)] * DAYS},
        turns={text: [1] * MINUTES},
    )


MESSAGES = st.one_of(
    st.sampled_from(KEYS).map(KeyPressed),
    snapshots(),
    st.builds(Resized, st.integers(0, 120), st.integers(0, 40)),
    st.builds(ErrorChanged, st.sampled_from(["config", "database", "log"]), NASTY),
    st.builds(LogRead, st.just(""), st.lists(NASTY, max_size=3)),
    st.builds(Result, st.just(Reload()), NASTY),
)


@settings(max_examples=60)
@given(snapshots(), st.lists(MESSAGES, max_size=6))
def test_every_page_fits_and_holds_no_hidden_character(snapshot, messages):
    for way in (
        "",
        "1",
        "1 enter",
        "1 enter k",
        "2",
        "2 enter",
        "3",
        "3 enter",
        "4",
        "5",
        "6",
        "m",
    ):
        model, _ = run(way, *messages, snapshot=snapshot)
        width, height = max(1, model.width - 4), max(1, model.height - 4)
        page = pages.draw(model, width, height)
        assert len(page) <= height and all(line.cell_len <= width for line in page)
        around = [frame.tabs(model), frame.title(model), frame.subtitle(model), frame.keys(model)]
        around += [*frame.alerts(model), *frame.notice(model), *frame.question(model).split()]
        assert not any(is_hidden(each) for line in (*page, *around) for each in line.plain)


@given(st.sampled_from(["6", "1 enter"]), st.lists(st.sampled_from([*"kKyyn61", "enter", "end"])))
def test_a_kill_needs_a_yes_to_its_own_question(way, keys):
    model, _ = run(way)
    for key in keys:
        question, (model, intents) = model.question, update(model, KeyPressed(key))
        for kill in (each for each in intents if getattr(each, "action", "") == "kill"):
            assert (key, question.operation) == ("y", kill) and question.text.startswith("Kill")

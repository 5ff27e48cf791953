from dataclasses import replace

from mxfleet.core.turn import request_posts
from mxfleet.core.values.journal import Requested, Turn
from mxfleet.core.values.messages import Conversation, Message, Sender
from mxfleet.core.values.rollout import Rollout, RolloutStep
from mxfleet.core.values.tool_calls import Approval, Host, Job
from mxfleet.matrix.outgoing.split import split

STEPS = (
    RolloutStep("lb drain {host}", "lb undrain {host}", target="lb1"),
    RolloutStep("app deploy {version}", "app revert", timeout=300),
    RolloutStep("curl -f health", check=True, tries=10),
    RolloutStep("# tidy up\nrm old\n"),
)
JOB = Job(
    "ssh",
    "deploy v2",
    {"version": "v2"},
    tuple(Host(f"web{n:02}", "") for n in range(1, 25)),
    rollout=Rollout(STEPS, ("1", "25%"), 1),
)


def posts(job=JOB, typed="!deploy web v2", place="0"):
    turn = Turn(Message("$1", Conversation("!room"), Sender("@ana:x"), 0, typed), ())
    request = Requested(place, "abc", job, Approval(1, ("@bo:x",), 600), 600)
    return request_posts.details(turn, request, "en"), request_posts.waiting(turn, request, "en")


def test_a_request_opens_with_the_command_and_then_shows_the_whole_plan():
    above, request = posts()
    assert not above.text
    assert request.text.split("\n") == [
        "**Approval needed.**",
        "`!deploy web v2`",
        "Send `!approve abc`",
        "or `!deny abc`",
        "It needs 1 of these people to agree in this room, within 10 min: @bo:x",
        "",
        "@ana:x asks to run this:",
        "**1.** `lb drain {host}` (on lb1)",
        "↳ Undo: `lb undrain {host}` (on lb1)",
        "**2.** `app deploy v2` (timeout 5 min)",
        "↳ Undo: `app revert`",
        "**3.** Check: `curl -f health` (10 tries, 3 s apart)",
        *["**4.**", "```", "# tidy up", "rm old", "```", ""],
        "**On 24 hosts, in order:** web01–web24",
        "**Batches:** 1, 6, 6, 6, 5 hosts",
        "**Halts:** once 2 hosts have failed",
        "**Rollback:** a host that fails",
    ]


def test_a_models_request_does_not_pass_the_question_off_as_the_command():
    text = posts(typed="just check the disks", place="0.1.0")[1].text
    assert text.startswith("**Approval needed.**\n`deploy v2`\n") and "disks" not in text


def test_a_resume_names_the_hosts_that_it_leaves_out():
    text = posts(replace(JOB, resumes="old", left_out=("web25",)), "!resume old")[1].text
    assert "ended there: web25" in text and "the run `old`" in text and "!resume" not in text


def test_what_does_not_fit_goes_above_and_nothing_is_cut():
    hosts = tuple(Host(f"host-{n * 2}.example.org", "") for n in range(1000))
    steps = tuple(RolloutStep(f"do {n}", f"undo {n}", target="lb1") for n in range(300))
    above, request = posts(replace(JOB, hosts=hosts, rollout=Rollout(steps)))
    assert all(host.name in above.text for host in hosts) and "`undo 299`" in above.text
    assert "1000 hosts above" in request.text and "steps are shown above" in request.text
    assert len(split(request)) == 1

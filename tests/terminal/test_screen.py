"""What the terminal shows of a run."""

import sys

import pytest

from mxfleet.core.render import rollouts
from mxfleet.core.values.messages import Conversation, Post
from mxfleet.core.values.rollout import Rollout, RolloutStep
from mxfleet.core.values.tool_calls import Host, HostResult, Job, Outcome, Status
from mxfleet.terminal.screen import Screen

HERE = Conversation("terminal")


def run(status, *hosts):
    targets = tuple(Host(each.host, "") for each in hosts)
    job = Job("ssh", "deploy v2", hosts=targets, rollout=Rollout((RolloutStep("x"),)))
    return Post(rollouts.message(job, Outcome(status, hosts=hosts, code="abc234"), "en"))


@pytest.mark.parametrize("waiting", [1, 40])
async def test_the_status_line_names_the_host_in_progress(capsys, monkeypatch, waiting):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    later = [HostResult(f"db{number}", Status.WAITING) for number in range(waiting)]
    post = run(Status.RUNNING, HostResult("web1", Status.RUNNING, why="step 2 of 4"), *later)
    await Screen(colour=False).preview(HERE, post, "")
    line = capsys.readouterr().err
    assert f"0 of {waiting + 1} hosts ended" in line and "web1" in line


async def test_a_status_after_an_icon_is_bold(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    post = run(Status.HALTED, HostResult("web1", Status.ROLLED_BACK))
    await Screen(colour=True).send(HERE, post, "key")
    shown = capsys.readouterr().out
    assert "\x1b[1mHalted" in shown and "**" not in shown

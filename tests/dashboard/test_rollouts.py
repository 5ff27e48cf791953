"""Rollouts on the dashboard, from a real database."""

import time
from dataclasses import replace

from kit.configs import MATRIX
from kit.dashboard import watching
from kit.turns import BO, message

from mxfleet.core.values.journal import Ended, Requested, Started, StepEnded, StepStarted, Turn
from mxfleet.core.values.rollout import Rollout, RolloutStep
from mxfleet.core.values.tool_calls import Approval, Host, HostResult, Job, Outcome, Status
from mxfleet.store import journal
from mxfleet.store.database import open_database
from mxfleet.store.inbox import Inbox

JOB = Job(
    "ssh",
    "deploy pin-42",
    hosts=(Host("web1", ""), Host("web2", "")),
    rollout=Rollout((RolloutStep("app start pin-42", undo="app revert"),)),
)
GOOD = HostResult("web1", Status.OK)


async def test_a_rollout_is_shown_from_its_request_until_it_is_resumed(configs):
    configs.write("agents/ops/config.yaml", MATRIX + "mask: ['pin-[0-9]+']")
    now = time.time()
    async with open_database(configs.folder / "data") as database:
        asked = [Turn(message(text), ()) for text in ("!deploy", "!resume")]
        first, second = await Inbox(database, "ops", "matrix").add(asked, {}, now)

        async def record(turn, *entries, closes=False):
            addition = journal.Addition(turn.after(*entries), entries, closes=closes)
            await journal.append(database, "ops", [addition])

        await record(first, Requested("0", "ask234", JOB, Approval(1, (BO,)), now + 600))
        async with watching(configs.folder) as board:
            await board.press("2")
            await board.shows("ask234")
            await board.press("enter")
            await board.shows("(?s)│ 1. .app start •••.*Undo: .app revert")
            await board.press("escape", "escape")

            await record(first, Started("0", JOB, "run234", at=now))
            await board.shows("running .* ops: deploy ••• · 0 of 2 ended · !stop run234")
            step = "0", "web1", 0, False
            await record(first, StepStarted(*step, now), StepEnded(*step, GOOD))
            await board.shows("1 of 2 ended")

            hosts = GOOD, HostResult("web2", Status.ROLLED_BACK)
            halted = Outcome(Status.HALTED, hosts=hosts, code="run234")
            await record(first, Ended("0", halted, JOB, now), closes=True)
            await board.shows("halted .* 1 of 2 succeeded · !resume run234")

            await record(second, Started("0", replace(JOB, resumes="run234"), "new234", at=now))
            await board.shows("!stop new234")
            await board.drops("halted")
            await record(second, Ended("0", Outcome(Status.OK), JOB, now), closes=True)
            await board.drops("new234")

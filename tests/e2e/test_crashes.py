"""A crash just before and just after every commit of a turn, while an SSH server counts runs."""

import asyncio
import itertools
import re
import sys
from contextlib import suppress
from dataclasses import dataclass

import pytest
from kit.deploys import deploy, done, rolled_back
from kit.fleet import settle
from kit.models import Reply
from kit.person import eventually
from kit.turns import ANA, BO, LocalAgent, RecordingChat, message

from mxfleet.runtime import live_message
from mxfleet.store import audit
from mxfleet.store.database import Database

UNKNOWN = "Outcome unknown"


class Fuse:
    """Once it has blown, nothing more is stored or said."""

    def __init__(self, patch, commit, when):
        self.blown, self.commits = False, 0
        write = Database.write

        async def failing(database, work):
            self.commits += 1
            number = self.commits
            if number < commit or (number == commit and when == "after"):
                result = await write(database, work)
            if number < commit:
                return result
            self.blown = True
            return await asyncio.Event().wait()

        patch.setattr(Database, "write", failing)
        for name in ("send", "preview", "react"):
            patch.setattr(RecordingChat, name, self._until_blown(getattr(RecordingChat, name)))

    def _until_blown(self, act):
        async def guarded(*arguments, **options):
            return await (asyncio.Event().wait() if self.blown else act(*arguments, **options))

        return guarded


@dataclass
class Trial:
    chat: RecordingChat
    runs: list
    events: list  # Of the audit log.
    arguments: list  # Of each run.

    @property
    def unknown(self):
        return any(UNKNOWN in text for text in self.chat.texts)


async def converse(agent, said):
    """Offers all that was said, as a homeserver may do again, and approves what needs it."""
    await agent.take(*said)
    while agent.worker.tasks:
        asked = re.search(r"!approve \w+", "\n".join(agent.chat.texts))
        if asked and len(said) == 1:
            said.append(message(asked[0], BO))
            await agent.take(*said)
        await asyncio.sleep(0.01)


@pytest.fixture
def sweep(tmp_path, host, monkeypatch):
    monkeypatch.setattr(live_message, "FIRST_PAUSE", 600)  # Or a slow machine would add commits.

    async def crashes(agent, said, commit, when):
        async def run():
            async with agent.running():
                await converse(agent, said)

        with monkeypatch.context() as patch:
            fuse, life = Fuse(patch, commit, when), asyncio.create_task(run())
            await eventually(lambda: fuse.blown or life.done(), "a crash or the end")
            life.cancel()
            with suppress(asyncio.CancelledError):
                await life
        return fuse.blown

    async def every_crash(text, **config):
        trials = []
        for commit, when in ((n, when) for n in itertools.count(1) for when in ("before", "after")):
            host.forget()
            agent, said = LocalAgent(tmp_path / f"{when}{commit}"), [message(text)]
            agent.configure(**config)
            if not await crashes(agent, said, commit, when):
                return trials
            async with agent.running(), asyncio.timeout(60):
                await converse(agent, said)
                assert await agent.query("SELECT id FROM turns WHERE open") == []
                assert (await audit.verify(agent.database)).error is None
                events = [row.record.event for row in await audit.after(agent.database, 0, 100)]
            trials.append(Trial(agent.chat, [run[0] for run in host.ran()], events, host.ran()))
        raise AssertionError("the count never ends")

    return every_crash


async def test_a_typed_command(sweep, ssh):
    trials = await sweep("!note web1 one", ssh=ssh(ANA, trust="any"))

    # The commits are the trigger, the start, the result and the reply.
    done, unrun, untold = (False, ["one"]), (True, []), (True, ["one"])
    assert [(t.unknown, t.runs) for t in trials] == [*[done] * 3, unrun, untold, *[done] * 3]
    for trial in trials:
        (answer,) = trial.chat.texts
        assert "record one" in answer
        assert trial.unknown or "exit 0" in answer
        assert trial.events == ["requested", "started", "unknown" if trial.unknown else "finished"]


async def test_a_rule_with_several_actions(sweep, ssh):
    def note(word):
        return {"ssh": {"command": "note", "target": "web1", "args": {"word": word}}}

    actions = [{"react": "👀"}, {"reply": "on it"}, note("one"), note("two"), {"reply": "done"}]
    rule = {"when": {"command": "go"}, "do": actions}
    trials = await sweep("!go", ssh=ssh(ANA, trust="any"), rules=[rule])

    cut_off = [(len(t.chat.texts), t.runs) for t in trials if t.unknown]
    assert cut_off == [(2, []), (2, ["one"]), (3, ["one"]), (3, ["one", "two"])]
    for trial in trials:
        assert list(trial.chat.reactions.values()) == ["👀"]
        wanted = ["on it", "record one", "record two", "done"]
        assert all(part in text for part, text in zip(wanted, trial.chat.texts, strict=False))
        assert trial.unknown or (len(trial.chat.texts), trial.runs) == (4, ["one", "two"])


async def test_a_command_with_approval(sweep, ssh):
    section = ssh(ANA, BO, note={"approval": "second_person"}, trust="any")
    trials = await sweep("!note web1 one", ssh=section)

    assert [trial.runs for trial in trials if trial.unknown] == [[], ["one"]]
    for trial in trials:
        request, answer = trial.chat.texts
        assert "Request approved" in request
        assert BO in answer
        assert trial.unknown or ("exit 0" in answer and trial.runs == ["one"])
        assert trial.events[:-1] == ["requested", "approved", "started"]


async def test_a_rollout_with_a_rollback(sweep, host, tmp_path):
    (tmp_path / "broken.web2").touch()
    trials = await sweep("!deploy web v2", ssh=deploy(host, tmp_path, approval="second_person"))

    whole = done("web1") + rolled_back("web2")
    for trial in trials:
        _, answer = trial.chat.texts
        assert trial.arguments == (whole[: len(trial.arguments)] if trial.unknown else whole)
        assert "Halted" in answer
        assert all(name in answer for name in ("web1", "web2", "web3"))
        assert trial.events.count("unknown") == trial.unknown
        ended = trial.events.count("finished") + trial.events.count("unknown")
        assert ended >= trial.events.count("started")
    # Each line is unknown twice: if its start is stored and it has not run, and if its end is not.
    cut_off = [len(trial.arguments) for trial in trials if trial.unknown]
    assert cut_off == [ran for line in range(len(whole)) for ran in (line, line + 1)]


async def test_a_models_tool_loop(sweep, ssh, host, model):
    def script(seen):
        if len(seen.results) == 2:
            return "Both are noted."
        line = f"{host.record} {['one', 'two'][len(seen.results)]}"
        return Reply(calls=[("ssh_command", {"target": "web1", "command": line})])

    llm = await model(script, api="ollama")
    section = ssh(ANA, note={"read_only": True}, trust="any")
    config = {"llm": {"primary": llm.config}, "tools": {"ssh_command": {}}, "ssh": section}
    trials = await sweep("note two things", **config)

    assert [t.runs for t in trials if t.unknown] == [[], ["one"], ["one"], ["one", "two"]]
    assert not any(UNKNOWN in str(seen.results) for seen in llm.seen)
    for trial in trials:
        if trial.unknown:
            assert [UNKNOWN in trial.chat.texts[0], "Stopped" in trial.chat.texts[1]] == [True] * 2
            assert len(trial.chat.texts) == 2
        else:
            assert (trial.chat.texts, trial.runs) == (["Both are noted."], ["one", "two"])


async def test_a_message_that_grows_by_edits(sweep, model, monkeypatch):
    monkeypatch.setattr(live_message, "FIRST_PAUSE", 0.01)
    story = " ".join(f"word{number}" for number in range(12))
    llm = await model(Reply(story, delay=0.03), api="ollama")
    trials = await sweep("tell a story", llm={"primary": llm.config})

    assert len(trials) >= 8  # The trigger, the draft, the answer and the last edit.
    assert all(trial.chat.texts == [story] for trial in trials)
    assert any(len(shown.versions) > 2 for t in trials for shown in t.chat.messages.values())


async def test_a_command_that_shows_its_progress(sweep, ssh, host, monkeypatch):
    monkeypatch.setattr(live_message, "FIRST_PAUSE", 0.01)
    slow = {"run": f"{host.record} {{word}} && sleep 0.2"}
    trials = await sweep("!note web1 one", ssh=ssh(ANA, note=slow, trust="any"))

    assert any("Running" in s.versions[0] for t in trials for s in t.chat.messages.values())
    for trial in trials:
        (answer,) = trial.chat.texts
        assert "Running" not in answer
        assert trial.runs in ([], ["one"]) if trial.unknown else trial.runs == ["one"]


# The command's word names the commit at which the launcher dies, once.
DYING_LAUNCHER = """
import os, pathlib
from mxfleet.cli import main
from mxfleet.store.database import Database

NEWEST = '''SELECT opening, coalesce((SELECT kind FROM entries WHERE turn = id
    ORDER BY position DESC LIMIT 1), 'Trigger') FROM turns ORDER BY id DESC LIMIT 1'''
write = Database.write

def die(when, opening, kind):
    mark = pathlib.Path(os.environ["DEATHS"], when + kind)
    if when + kind in opening and not mark.exists():
        mark.touch()
        os._exit(9)

async def dying(database, work):
    def watched(db):
        result, newest = work(db), db.execute(NEWEST).fetchone() or ("", "None")
        die("before", *newest)
        return result, newest

    result, newest = await write(database, watched)
    die("after", *newest)
    return result

Database.write = dying
main()
"""


async def test_a_typed_command_through_a_real_launcher(fleet, ssh, host, ana, tmp_path):
    ops = await fleet.agent(ssh=ssh(ana))
    fleet.env["DEATHS"], program = str(tmp_path), [sys.executable, "-c", DYING_LAUNCHER]
    fleet.start(program=program)
    room = await ana.dm(ops)
    commits = ("Trigger", "Started", "Ended", "Said")
    words = [when + commit for commit in commits for when in ("before", "after")]
    for word in words:
        await room.send(f"!note web1 {word}")
        assert await eventually(fleet.process.poll, f"a crash at {word}") == 9
        fleet.start(program=program)
        await settle(room)

    answers = [answer.text for answer in room.answers() if "pong" not in answer.text]
    for word, answer in zip(words, answers, strict=True):
        assert word in answer
        assert (UNKNOWN if word in ("afterStarted", "beforeEnded") else "exit 0") in answer
    assert host.ran() == [[word] for word in words if word != "afterStarted"]

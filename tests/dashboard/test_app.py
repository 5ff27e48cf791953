"""The whole app under Textual's pilot, on real folders and databases with no launcher."""

import sys
import time

import pytest
from kit.configs import MATRIX
from kit.dashboard import watching
from kit.turns import BO, message
from typer.testing import CliRunner

from mxfleet.cli.app import app
from mxfleet.core.values.journal import Requested, Turn
from mxfleet.core.values.tool_calls import Approval, Job
from mxfleet.fleet.process import logfile
from mxfleet.store import journal
from mxfleet.store.database import open_database
from mxfleet.store.inbox import Inbox


@pytest.fixture
def folder(configs):
    configs.write("agents/ops/config.yaml", MATRIX + "mask: ['pin-[0-9]+']")
    return configs.folder


async def ask(folder, agent, code, line):
    request = Requested("0", code, Job("ssh", line), Approval(1, (BO,)), time.time() + 600)
    async with open_database(folder / "data") as database:
        inbox = Inbox(database, agent, "matrix")
        (turn,) = await inbox.add([Turn(message("hi"), ())], {}, time.time())
        await journal.append(database, agent, [journal.Addition(turn.after(request), [request])])


async def test_every_screen_opens_with_no_launcher(folder):
    async with watching(folder) as board:
        await board.shows("Server +no launcher is running")
        for key, words in [
            ("1", "ops +stopped"),
            ("enter", "k Kill"),
            ("k", r"Kill ops\?"),
            ("n", "k Kill"),
            ("2", "Nothing is waiting"),
            ("3", "No command has"),
            ("4", "0 in 14 days"),
            ("5", "Nothing is logged"),
            ("6", "c Reload the configs"),
            ("c", "nothing to reload"),
            ("question_mark", "On an agent's screen"),
        ]:
            await board.press(key)
            await board.shows(words)
        await board.press("ctrl+c")
    assert board.app.return_code == 0


async def test_the_last_of_200_agents_is_reached_by_key_or_by_filter(configs):
    for number in range(200):
        configs.write(f"agents/a{number:03}/config.yaml", MATRIX.replace("ops", f"a{number}"))
    async with watching(configs.folder) as board:
        await board.press("1")
        await board.shows("200 stopped")
        await board.press("end")
        await board.shows("(?s)› a199.*200 of 200")
        await board.press("slash", *"a04", "down", "enter")
        await board.shows("(?s)› a041.*2 of 10")
        await board.pilot.resize_terminal(120, 30)
        await board.shows("ROOMS.*COST")


async def test_text_is_masked_and_stays_text(folder):
    await ask(folder, "ops", "abc123", "[b]x[/] \x1b[2J syt_token pin-42")
    await ask(folder, "unknown", "def456", "a secret of another machine")
    logfile.append(folder / "data", "[/] syt_token")
    async with watching(folder) as board:
        await board.press("2")
        await board.shows(r"\[b\]x\[/\] \\x1b\[2J ••• •••")
        await board.press("down", "enter")
        await board.shows("Command +.hidden")
        await board.press("5")
        await board.shows(r"\[/\] •••")
        logfile.append(folder / "data", "one more")
        await board.shows("› one more")


async def test_a_broken_config_is_shown_until_it_is_fixed(configs, folder):
    configs.write("fleet.yaml", "databse: x")
    async with watching(folder) as board:
        await board.shows("The config is broken: fleet.yaml:1: databse")
        await board.press("6", "x", "y")
        await board.shows("No launcher is running here")
        configs.write("fleet.yaml", "")
        configs.write("agents/new/config.yaml", "nme: New")
        await board.press("1")
        await board.shows("(?s)new +failed.*ops +stopped")
        await board.press("enter", "s")
        await board.shows(r"╯\n agents/new/config.yaml:1: nme")
        configs.write("agents/new/config.yaml", "name: New")
        await board.drops("failed|broken|problem")
        configs.write("fleet.yaml", "databse: x")
        await board.shows("The config is broken")
        await board.press("x")
        await board.shows("new: stopped")


async def test_a_database_that_cannot_be_opened_is_tried_again(configs, folder):
    file = configs.write("data/fleet.db", "no database" * 100)
    async with watching(folder) as board:
        await board.shows("database cannot be used")
        file.unlink()
        await board.shows("1 stopped")
        await board.drops("cannot be used")


def test_the_command_says_what_it_lacks(folder, tmp_path, monkeypatch):
    def refusal(path):
        result = CliRunner().invoke(app, ["dashboard", "-C", str(path)])
        return f"{result.exit_code} {result.stderr}"

    monkeypatch.setenv("TERM", "dumb")
    assert refusal(folder).startswith("2 The dashboard needs a terminal")
    assert "has no agents folder" in refusal(tmp_path)
    monkeypatch.setitem(sys.modules, "textual", None)
    assert refusal(folder).startswith("1 The dashboard needs Textual")

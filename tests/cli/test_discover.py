import asyncio
import json
import re
import signal
import sys

import pytest
from kit.models import Reply
from kit.trees import SHOP
from typer.testing import CliRunner

from mxfleet.cli.app import app

TASK = "the invoice total is wrong"
FOUND = ["shop/invoice.py", "shop/money.py"]


@pytest.fixture
def coder(configs, tree):
    def configure(name="coder", **more):
        workspace = {"repos": {"shop": str(tree.write(SHOP).root)}}
        configs.write(f"agents/{name}/config.yaml", json.dumps({"workspace": workspace, **more}))

    return configure


def discover(folder, *arguments):
    return CliRunner().invoke(app, ["-C", str(folder), "discover", *arguments])


def test_stdout_has_the_files_alone_and_each_stage_can_be_looked_at(configs, coder):
    coder()
    result = discover(configs.folder, *TASK.split())
    assert (result.exit_code, result.stdout.split()) == (0, FOUND)
    assert "Stage 3 of 5" in result.stderr and "Time: list" in result.stderr
    run = re.search(r"Run `(\w+)`", result.stderr)[1]
    assert "related: shop/money.py" in discover(configs.folder, "--show", run).stdout
    shown = json.loads(discover(configs.folder, "--show", run, "--json").stdout)
    assert shown["files"] == FOUND and shown["stages"]["list"]["files"] == sorted(SHOP)


def test_outside_a_fleet_it_searches_the_folder_and_leaves_nothing_in_it(tree, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tree.root.parent / "state"))
    result = discover(tree.write(SHOP).root, TASK, "--json")
    assert json.loads(result.stdout)["files"] == FOUND
    assert sorted(path.name for path in tree.root.iterdir()) == ["README.md", "shop"]


def test_the_fleet_s_own_config_is_never_found(configs, coder):
    coder(description="invoice")
    configs.write("notes.md", "invoice")
    result = discover(configs.folder, "invoice", "--repo", str(configs.folder))
    assert result.stdout.split() == ["notes.md"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "give one of these"),
        ([TASK, "--resume", "abc"], "give one of these"),
        ([TASK], "--agent: coder, writer"),
        ([TASK, "--agent", "codr"], "did you mean coder"),
        ([TASK, "--agent", "ops"], "ops has no workspace"),
        ([TASK, "--agent", "coder", "--repo", "shp"], "repos (shop)"),
        ([" ", "--agent", "coder"], "The problem is in the input"),
        (["--resume", "abc"], "no run abc"),
        (["--show", "\x1b[2J"], "no run \\x1b"),
    ],
)
def test_a_usage_error_says_what_to_fix(configs, coder, arguments, said):
    coder()
    coder("writer")
    configs.write("agents/ops/config.yaml", "name: Ops")
    result = discover(configs.folder, *arguments)
    assert result.exit_code == 2 and said in result.stderr


@pytest.mark.parametrize(
    ("blow", "state"), [(signal.SIGINT, "paused"), (signal.SIGKILL, "running")]
)
async def test_a_run_resumes_after_ctrl_c_or_a_crash(configs, coder, model, blow, state):
    llm = await model(["invoice", Reply("a b c d", fault="stall"), "shop/invoice.py"], "ollama")
    coder(llm={"primary": llm.config})

    async def start(*arguments):
        command = "-m", "mxfleet", "-C", configs.folder, "discover", "--json", *arguments
        pipes = dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.PIPE)
        return await asyncio.create_subprocess_exec(sys.executable, *command, **pipes)

    process = await start(TASK)
    while len(llm.seen) < 2 and process.returncode is None:
        await asyncio.sleep(0.02)
    process.send_signal(blow)
    told = (await process.communicate())[1].decode()
    run = re.search(r"Run `(\w+)`", told)[1]
    assert "Traceback" not in told and (state != "paused" or f"--resume {run}" in told)
    shown = await asyncio.to_thread(discover, configs.folder, "--show", run, "--json")
    assert json.loads(shown.stdout)["state"] == state
    result = json.loads((await (await start("--resume", run)).communicate())[0])
    assert (result["run"], result["files"], len(llm.seen)) == (run, FOUND, 3)

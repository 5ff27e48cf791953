"""What only local targets do. `test_commands.py` has what they share with SSH."""

import asyncio
import os

import psutil
import pytest
from kit.processes import has_ended
from kit.programs import need
from kit.toolbox import context, eventually, local_target, toolbox

from mxfleet.core.values.tool_calls import Status


@pytest.fixture
async def tools(tmp_path):
    async with toolbox(targets=[local_target(HOME=str(tmp_path)), local_target("bare")]) as box:
        yield box


async def pids(folder, count):
    """Wait until the command has written this many process IDs."""
    file = folder / "pids"
    await eventually(lambda: file.exists() and len(file.read_text().split()) == count)
    return [psutil.Process(int(each)) for each in file.read_text().split()]


async def test_nothing_is_inherited(tools, tmp_path, monkeypatch):
    monkeypatch.setenv("OUTER", "leaked")
    with (tmp_path / "open").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        line = f"pwd; test -e /dev/fd/{file.fileno()}; echo $?; env | cut -d= -f1"
        folder, missing, *names = (await tools.ssh(line)).hosts[0].output.split()
    assert (folder, missing) == (str(tmp_path), "1")
    assert set(names) - {"PWD", "SHLVL", "_"} == {"HOME"}
    assert (await tools.ssh("pwd", "bare")).hosts[0].output == "/"


@pytest.mark.parametrize("how", ["timeout", "cancel", "shutdown"])
async def test_every_process_is_ended(tmp_path, how):
    line = (
        "sleep 60 & echo $! >> pids; (trap '' TERM; exec sleep 60) & echo $! >> pids; "
        f"({need('timeout')} 60 sleep 60 & echo $! >> pids); "
        f"{need('setsid')} sleep 60 & echo $! >> pids; "
        "trap 'echo cleaned up | tee cleaned; exit' TERM; echo $$ >> pids; wait"
    )
    call, timeout = context(), 1.5 if how == "timeout" else 60
    async with toolbox(targets=[local_target(HOME=str(tmp_path))]) as tools:
        running = asyncio.create_task(tools.ssh(line, call_context=call, timeout=timeout))
        started = await pids(tmp_path, 5)
        if how == "shutdown":
            running.cancel()
            await asyncio.wait([running])
        else:
            if how == "cancel":
                call.cancelled.set()
            (result,) = (await running).hosts
            assert result.status is (Status.CANCELLED if how == "cancel" else Status.TIMED_OUT)
            assert "I ended" in result.why and result.output == "cleaned up"
            assert all(map(has_ended, started))
    assert all(map(has_ended, started)) and (tmp_path / "cleaned").exists()


async def test_a_background_process_lasts_until_the_timeout_and_a_daemon_longer(tools, tmp_path):
    line = (
        f"exec >log 2>&1; for how in '' {need('setsid')}; do $how sleep 60 & echo $! >>pids; done"
    )
    (result,) = (await tools.ssh(line, timeout=2)).hosts
    background, daemon = await pids(tmp_path, 2)
    try:
        assert result.exit_code == 0 and "setsid" in result.why
        await eventually(lambda: has_ended(background))
        assert not has_ended(daemon)
    finally:
        daemon.kill()


async def test_a_launcher_that_lost_its_lease_starts_nothing(tools, tmp_path):
    def check():
        raise LookupError

    with pytest.raises(ExceptionGroup):
        await tools.ssh("touch ran", call_context=context(check=check))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("tty", [False, True])
async def test_no_descriptor_is_left_open_even_if_the_line_cannot_start(tools, tty):
    await tools.ssh("true")
    await asyncio.sleep(0.05)
    before = psutil.Process().num_fds()
    assert (await tools.ssh("true", tty=tty)).hosts[0].why == ""
    (result,) = (await tools.ssh("echo \0", tty=tty)).hosts
    assert result.status is Status.FAILED and "nothing ran" in result.why
    await eventually(lambda: psutil.Process().num_fds() <= before)

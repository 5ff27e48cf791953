import asyncio
import os
import subprocess
from contextlib import suppress

import psutil
import pytest

from mxfleet.child import ChildFailed, in_child


async def test_a_child_gets_none_of_the_fleet_s_environment(monkeypatch):
    monkeypatch.setenv("A_TOKEN", "swordfish")
    assert await in_child(30, os.getenv, "A_TOKEN", "unset") == "unset"


async def test_a_child_s_death_says_why():
    with pytest.raises(ChildFailed, match="ValueError: invalid literal"):
        await in_child(30, int, "x")
    with pytest.raises(TimeoutError):
        await in_child(0.05, subprocess.run, ["sleep", "60"])


async def test_cancelling_ends_the_child_and_what_it_started(tmp_path):
    note = tmp_path / "pid"
    script = f"echo $$ > {note}.new; mv {note}.new {note}; exec sleep 600"
    task = asyncio.create_task(in_child(600, subprocess.run, ["sh", "-c", script]))
    while not note.exists():
        await asyncio.sleep(0.02)
    grandchild = psutil.Process(int(note.read_text()))
    task.cancel()
    await asyncio.wait([task])
    with suppress(psutil.NoSuchProcess):
        async with asyncio.timeout(30):
            while grandchild.status() != psutil.STATUS_ZOMBIE:
                await asyncio.sleep(0.02)
    assert task.cancelled()

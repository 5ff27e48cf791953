"""Logging in to many targets at once, as `mxfleet doctor` does."""

import asyncio
import time

import asyncssh
from kit.toolbox import local_target, target

from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.ssh_policy import SshPolicy
from mxfleet.fleet.doctor.services import check_targets
from mxfleet.tools.ssh import keys


async def check(*targets):
    agent = Agent("ops", ssh=SshPolicy(targets={each.name: each for each in targets}))
    return await check_targets(agent, Mask(), asyncio.Semaphore(100))


async def test_a_shared_key_is_parsed_once(host, monkeypatch):
    parse, parsed = asyncssh.import_private_key, []

    def slowly(*arguments):
        parsed.append(time.sleep(0.1))
        return parse(*arguments)

    keys._unlock.cache_clear()
    monkeypatch.setattr(asyncssh, "import_private_key", slowly)
    findings = await check(*(target(host, f"web{n}") for n in range(4)))
    assert ["logged in" in repr(each) for each in findings] == [True] * 4
    assert len(parsed) == 1


async def test_local_targets_are_checked_without_a_login_or_showing_a_value(tmp_path):
    missing = str(tmp_path / "missing")
    good, home, path = map(
        repr,
        await check(
            local_target("a", TOKEN="swordfish"),
            local_target("b", HOME=missing),
            local_target("c", PATH=missing),
        ),
    )
    assert "'ok'" in good and "TOKEN" in good and "swordfish" not in good
    assert "'warning'" in home and "HOME" in home
    assert "'warning'" in path and "PATH" in path

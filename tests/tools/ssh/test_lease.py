import pytest
from kit.toolbox import context, target, toolbox

from mxfleet.store.database import LeaseLost


async def test_a_lease_that_ends_while_connecting_keeps_the_command_from_being_sent(host):
    logins = host.logins()

    def check():
        if host.logins() != logins:
            raise LeaseLost

    async with toolbox(targets=[target(host)]) as tools:
        with pytest.RaisesGroup(LeaseLost):
            await tools.ssh(f"{host.record} late", call_context=context(check=check))
        await tools.ssh(f"{host.record} next")
    assert host.ran() == [["next"]]

"""`!help NAME` and `!audit TARGET` through a running agent."""

from kit.turns import ANA, message


async def test_help_masks_the_secrets_in_a_commands_lines(local_agent, ssh):
    call = {"call": {"run": "curl http://me:very-secret-token@localhost"}}
    local_agent.configure(ssh=ssh(ANA, commands=call, trust="any"))
    async with local_agent.running() as agent:
        await agent.take(message("!help call"))
        await agent.idle()
        stored = await agent.database.query("SELECT body FROM entries")
    assert "curl http://me:•••@localhost" in await agent.chat.shows("It runs")
    assert stored and "very-secret-token" not in str(stored)


async def test_audit_finds_a_host_that_has_left_the_config(local_agent, ssh, host):
    def configure(*names):
        local_agent.configure(ssh=ssh(ANA, targets=dict.fromkeys(names, host.target), trust="any"))

    configure("web1", "db01")
    async with local_agent.running() as agent:
        await agent.take(message("!note db01 first"), message("!note web1 second"))
        await agent.idle()
    configure("web1")
    async with local_agent.running() as agent:
        await agent.take(message("!audit DB01"))
        listing = await agent.chat.shows("UTC")
    assert "first" in listing and "second" not in listing

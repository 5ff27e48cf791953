"""Opens an agent's tools and calls them, as the tool runner would."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

from mxfleet.core.ports import CallContext
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.messages import Conversation, Message
from mxfleet.core.values.people import Sender
from mxfleet.core.values.settings import Target
from mxfleet.core.values.ssh_policy import SSH, SshPolicy
from mxfleet.core.values.tool_calls import Host, Job

SECRET = "hunter2 correct-horse-battery"


def context(**fields):
    """Build the context of a tool call."""
    trigger = Message("$asked", Conversation("!room"), Sender("@ana:example.org"), 0, "")
    return CallContext(trigger, "turn/1", **fields)


class Toolbox:
    """An agent's open tools."""

    def __init__(self, available):
        self.available = available

    async def call(self, tool, call_context=None, /, **arguments):
        """Run a tool with these arguments."""
        job = Job(tool, tool, arguments)
        return await (await self.available())[tool].run(job, call_context or context())

    async def ssh(self, line, host="web1", call_context=None, **fields):
        """Run a command line on a host."""
        job = Job(SSH, line, hosts=(Host(host, ""),), **fields)
        return await (await self.available(wait=False))[SSH].run(job, call_context or context())


@asynccontextmanager
async def toolbox(*tools, targets=(), chat=None, private=(), patterns=(), **fields):
    """Open these tools for a test agent."""
    from mxfleet.tools import open_tools

    policy = SshPolicy(targets={each.name: each for each in targets})
    agent = Agent("ops", tools=tools, ssh=policy, **fields)
    mask = Mask([SECRET], patterns)
    async with open_tools(agent, chat=chat, mask=mask, private=private) as available:
        yield Toolbox(available)


def target(server, name="web1", **changes):
    """The `Target` for a `kit.sshd.Sshd`."""
    fields = dict(server.target)
    fields |= {"key_file": Path(fields["key_file"]), "host_keys": (fields.pop("host_key"),)}
    return Target(name, **fields | changes)


def local_target(name="web1", **env):
    """A `Target` on this machine."""
    return Target(name, "", "", local=True, env=tuple(env.items()))


async def eventually(condition):
    """Wait until a function, plain or async, returns a true value, and return it."""
    async with asyncio.timeout(60):
        while True:
            result = condition()
            if result := await result if asyncio.iscoroutine(result) else result:
                return result
            await asyncio.sleep(0.02)

"""An agent's tools. They do what the gate has allowed, each within its own limits."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Protocol

from mxfleet.core.ports import Chat, Tool
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.ssh_policy import SSH, SSH_COMMAND
from mxfleet.tools.builtin.current_time import CurrentTime
from mxfleet.tools.builtin.matrix_send import MatrixSend
from mxfleet.tools.builtin.read_file import ReadFile
from mxfleet.tools.mcp import open_servers
from mxfleet.tools.plugins import PluginFunction
from mxfleet.tools.ssh import open_ssh
from mxfleet.tools.waiting import preload

_BUILT_IN = ("ask_agent", "current_time", "http_get", "http_post", "matrix_send", "read_file")


class AvailableTools(Protocol):
    async def __call__(self, wait: bool = True) -> Mapping[str, Tool]:
        """The tools there are now. With `wait`, an MCP server that is starting gets a moment."""


@asynccontextmanager
async def open_tools(
    agent: Agent, *, chat: Chat, mask: Mask, private: Sequence[Path]
) -> AsyncIterator[AvailableTools]:
    """`private` is what `read_file` never reads, even inside its paths."""
    async with AsyncExitStack() as stack:
        tools: list[Tool] = [
            *(PluginFunction(tool, mask, agent.language) for tool in agent.plugin_tools),
            *await _built_in(agent, chat, mask, private),
            *await stack.enter_async_context(open_ssh(agent, mask)),
        ]
        own = {tool.spec.name: tool for tool in tools}
        taken = {*own, *_BUILT_IN, SSH, SSH_COMMAND}
        servers = await stack.enter_async_context(open_servers(agent, mask, taken))

        async def available(wait: bool = True) -> Mapping[str, Tool]:
            remote = [tool for server in servers for tool in await server.tools(wait)]
            return own | {tool.spec.name: tool for tool in remote if tool.spec.name not in own}

        yield available


async def _built_in(agent: Agent, chat: Chat, mask: Mask, private: Sequence[Path]) -> list[Tool]:
    tools: list[Tool] = []
    for settings in agent.tools:
        match settings.name:
            case "current_time":
                tools.append(CurrentTime(settings, agent.language))
            case "read_file":
                tools.append(ReadFile(settings, private, mask, agent.language))
            case "matrix_send":
                tools.append(MatrixSend(settings, chat, mask, agent.language))
            case "http_get" | "http_post":
                await preload("mxfleet.tools.builtin.http")
                from mxfleet.tools.builtin.http import Http

                tools.append(Http(settings, mask, agent.language))
    return tools

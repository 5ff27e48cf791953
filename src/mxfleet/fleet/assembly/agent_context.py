"""Builds one agent's bundle. This is the only place that picks its model and its tools."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib import import_module

from mxfleet.core.ports import Chat, Tool
from mxfleet.core.values.agent import Agent
from mxfleet.fleet.assembly.fleet_context import Shared, mask_for
from mxfleet.fleet.assembly.repos import repo_tools
from mxfleet.llm import build_model
from mxfleet.runtime.agent_context import Bundle
from mxfleet.runtime.delegation import delegation_tools
from mxfleet.tools import open_tools


@asynccontextmanager
async def open_bundle(agent: Agent, chat: Chat, shared: Shared) -> AsyncIterator[Bundle]:
    mask, models = mask_for(shared.fleet, agent), agent.llm.models if agent.llm else ()
    if agent.tools or agent.plugin_tools or agent.mcp or agent.workspace:
        await asyncio.to_thread(import_module, "jsonschema")  # The gate checks arguments with it.
    delegation = delegation_tools(agent, shared.workers)
    model = build_model(models, http=shared.http, language=agent.language, mask=mask)
    try:
        repos = await repo_tools(shared.fleet, agent, shared.database, model if models else None)
        async with open_tools(agent, chat=chat, mask=mask, private=shared.fleet.private) as own:

            async def tools(wait: bool = True) -> Mapping[str, Tool]:
                return {**await own(wait), **delegation, **repos}

            yield Bundle(agent, chat, model, tools, shared.database, mask)
    finally:
        await model.aclose()

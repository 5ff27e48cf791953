"""All that an agent's turns work with."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from mxfleet.core.ports import Chat, Model, Tool
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.store.database import Database

UNATTENDED_AT_ONCE = 2


class Tools(Protocol):
    async def __call__(self, wait: bool = True) -> Mapping[str, Tool]:
        """The tools that are available now. `wait` allows for a server that is still starting."""


@dataclass(frozen=True)
class AgentContext:
    agent: Agent
    chat: Chat
    model: Model
    tools: Tools
    database: Database
    mask: Mask
    clock: Callable[[], float] = time.time
    refresh: float | None = None  # Seconds between a growing message's versions, if they are free.
    # A storm of alerts must not become a storm of requests to the model.
    unattended: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(UNATTENDED_AT_ONCE)
    )

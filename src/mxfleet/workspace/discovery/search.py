"""A discovery run in progress. Every change is stored first and reported afterwards."""

import time
from collections.abc import Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from secrets import token_hex

from mxfleet.core.llm import prompts
from mxfleet.core.llm.context_window import window_of
from mxfleet.core.policy import budget
from mxfleet.core.ports import Model
from mxfleet.core.render.discovery import DiscoveryRun, Fault, Output, Stage
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.journal import Spent
from mxfleet.core.values.llm import Failure, Request, Restart, Stop, Text, Usage
from mxfleet.core.values.workspace import DiscoveryLimits
from mxfleet.core.wording import discovery as say
from mxfleet.store import discoveries, spending
from mxfleet.store.database import Connection, Database
from mxfleet.workspace.repo import Repo

_MAX_ANSWER = 3000  # Characters. A longer answer is cut off.


@dataclass
class StageError(Exception):
    """A stage has failed. Unless a retry succeeds, the run fails with this reason."""

    fault: Fault
    why: str
    retryable: bool = False  # Whether a retry might succeed.


@dataclass
class Search:
    """The state of a run in progress, and the services that its stages use."""

    run: DiscoveryRun
    repo: Repo
    agent: Agent
    database: Database
    model: Model | None
    mask: Mask
    progress: Callable[[DiscoveryRun], None]
    outputs: dict[Stage, Output] = field(default_factory=dict)
    holder: str = field(default_factory=token_hex)

    @property
    def limits(self) -> DiscoveryLimits:
        """The agent's discovery limits."""
        return self.agent.workspace.discovery if self.agent.workspace else DiscoveryLimits()

    @property
    def window(self) -> int:
        """The smallest context window, because any of the models may be the one that answers."""
        return min(map(window_of, self.agent.llm.models)) if self.agent.llm else 0

    async def record(self, run: DiscoveryRun, update: Mapping[Stage, Output] | None = None) -> None:
        """Store the run and any new stage outputs, then report progress."""
        new, holder, now = dict(update or {}), self.holder, time.time()
        # Set before the write, which goes ahead even if this is cancelled.
        self.run, self.outputs = run, self.outputs | new
        if not await self.database.write(lambda db: discoveries.save(db, run, holder, now, new)):
            raise StageError(Fault.SYSTEM, say.TAKEN_OVER(self.agent.language))
        self.progress(run)

    async def ask(self, request: Request) -> str:
        """Ask the model if the agent's budget allows it, and charge the cost to that budget."""
        policy, language, now = self.agent.llm, self.agent.language, time.time()
        assert policy and self.model, "the search has no model"
        total = await spending.today(self.database, self.agent.id, now)
        own = await spending.today(self.database, self.agent.id, now, self.run.person)
        if why := budget.exhausted(policy, total, own, language):
            raise StageError(Fault.BILLING, why)
        request = prompts.masked(request, self.mask)
        request = replace(request, needs_price=budget.needs_price(policy))
        text, used = "", list[Usage]()
        end: Stop | Failure | None = None
        try:
            async with aclosing(self.model.stream(request)) as chunks:
                async for chunk in chunks:
                    match chunk:
                        case Text():
                            text += chunk.text
                        case Restart():
                            text = ""
                        case Usage():
                            used.append(chunk)
                        case Stop() | Failure():
                            end = chunk
                    if len(text) > _MAX_ANSWER:
                        break
        finally:
            if end is None:  # A stream that we close early is billed, but never reports its usage.
                used.append(await self.model.estimate(request, text))
            await self._charge(used)
        if isinstance(end, Failure):
            if end.unpriced or end.no_credit:
                raise StageError(Fault.BILLING, end.why)
            raise StageError(Fault.STAGE, end.why, retryable=True)
        is_whole = end and not end.cut_off
        return self.mask(text if is_whole else text.rpartition("\n")[0])

    async def _charge(self, used: list[Usage]) -> None:
        run = self.run = replace(self.run, usage=sum(used, self.run.usage))
        now = time.time()

        def charge(db: Connection) -> None:
            for usage in used:
                spending.add(db, run.agent, run.person, Spent(run.id, usage, now))
            discoveries.save(db, run, self.holder, now, {})

        await self.database.write(charge)

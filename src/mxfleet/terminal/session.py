"""One conversation at a terminal: each line becomes a turn, and each request a yes or a no."""

import asyncio
import os
import secrets
import sys
from dataclasses import dataclass, field

from mxfleet.concurrency import until_cancelled
from mxfleet.core.planning import planner
from mxfleet.core.policy import approvals
from mxfleet.core.render import results
from mxfleet.core.text import command_parser, markdown
from mxfleet.core.turn.next_step import succeeded
from mxfleet.core.values.actions import Action, Cancel, Vote
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.journal import Requested, Turn
from mxfleet.core.values.messages import Conversation, Message
from mxfleet.core.values.people import TERMINAL, Sender
from mxfleet.core.values.tool_calls import Status
from mxfleet.core.wording import terminal as say
from mxfleet.runtime import abandoned
from mxfleet.runtime.active_turn import ActiveTurn
from mxfleet.runtime.worker import Worker
from mxfleet.terminal.keyboard import Interrupted, Keyboard
from mxfleet.terminal.screen import Screen

LONGEST_MESSAGE = 200_000  # Characters.


def _own_thread() -> Conversation:
    return Conversation(TERMINAL, abandoned.thread_of_this_process(secrets.token_hex(8)))


@dataclass(frozen=True)
class Session:
    worker: Worker
    screen: Screen
    keyboard: Keyboard
    interrupted: asyncio.Event = field(default_factory=asyncio.Event)  # By Ctrl-C.
    where: Conversation = field(default_factory=_own_thread)

    @property
    def agent(self) -> Agent:
        return self.worker.context.agent

    async def say(self, text: str, *actions: Action) -> bool:
        """See a message's turn through, with these actions or its own. False if it fails."""
        language = self.agent.language
        if len(text) > LONGEST_MESSAGE:
            why = say.TOO_LONG(language, limit=LONGEST_MESSAGE)
            self.screen.tell(markdown.plain(results.told(Status.REFUSED, why, language)))
            return False
        self.interrupted.clear()
        self.screen.new_turn()
        active = await self._begin(text, *actions)
        while not active.closed:
            if self.interrupted.is_set():
                self.interrupted.clear()
                await self._control("!cancel", Cancel())
            elif request := self._open_request(active):
                await self._settle(request)
            else:
                await asyncio.sleep(0.02)
        if self.screen.fault:
            return False
        return succeeded(self.agent, active.turn, self.worker.context.clock())

    async def close_abandoned(self) -> None:
        """A killed terminal's turns are not taken up again, but what they cut off is told."""
        for ended in await abandoned.close_abandoned(self.worker.context, "terminal"):
            if ended.outcome.status is Status.UNKNOWN:
                told = results.describe(ended.job, ended.outcome, self.agent.language)
                self.screen.tell(markdown.plain(told))

    async def _begin(self, text: str, *actions: Action) -> ActiveTurn:
        now, sender = self.worker.context.clock(), Sender(TERMINAL)
        message = Message(secrets.token_hex(16), self.where, sender, now, text, direct=True)
        plan = actions or planner.plan(self.agent, message)
        turn = Turn(message, () if isinstance(plan, planner.Ignored) else plan)
        (active,) = await self.worker.submit([turn], {})
        return active

    async def _control(self, text: str, action: Action) -> None:
        await (await self._begin(text, action)).released.wait()

    def _open_request(self, active: ActiveTurn) -> Requested | None:
        return (
            approvals.waiting(active.turn, self.worker.context.clock()) if active.waiting else None
        )

    async def _settle(self, request: Requested) -> None:
        if os.isatty(0) and not sys.stdout.isatty():
            self.screen.tell(self.screen.last)  # Or they would answer without having seen it.
        question = say.SAVE_IT if request.job.proposal else say.RUN_IT
        asking = self.keyboard.answer(f"{question(self.agent.language)} ")
        try:
            async with asyncio.timeout(request.expires_at - self.worker.context.clock()):
                answer = await until_cancelled(self.interrupted, asking)
        except Interrupted:
            self.interrupted.set()
        except TimeoutError:
            pass  # The turn says that it has expired.
        else:
            if not self.interrupted.is_set():
                yes = str(answer).strip().lower() in command_parser.YES
                typed = f"{'!approve' if yes else '!deny'} {request.code}"
                await self._control(typed, Vote(yes, request.code))

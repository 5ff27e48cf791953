"""Keeps one agent running. Whatever goes wrong with it stays here."""

import asyncio
import time
from typing import Literal

import structlog

from mxfleet.fleet.serving import serve
from mxfleet.fleet.shared import Shared
from mxfleet.matrix import AccountError

State = Literal["starting", "running", "stopped", "failed"]

FIRST_PAUSE = 1.0
LONGEST_PAUSE = 60.0
CLOSING_TIME = 1.0

log = structlog.get_logger()


class Member:
    def __init__(self, agent_id: str, shared: Shared, owner: asyncio.TaskGroup) -> None:
        self.id = agent_id
        self.state: State = "starting"
        self.reason = ""
        self._shared = shared
        self._task = owner.create_task(self._keep_running())

    async def stop(self, grace: float) -> None:
        if worker := self._shared.workers.get(self.id):
            await worker.drain(grace)
        self._task.cancel()
        await asyncio.wait([self._task], timeout=CLOSING_TIME)
        self._become("stopped")

    async def _keep_running(self) -> None:
        structlog.contextvars.bind_contextvars(agent=self.id)
        pause = FIRST_PAUSE
        while True:
            began = time.monotonic()
            try:
                await serve(self._shared.fleet.agents[self.id], self._shared, self._ready)
            except Exception as error:
                cause = _first_cause(error)
                self._become("failed", str(cause) or type(cause).__name__)
                if isinstance(cause, AccountError):
                    log.error("failed, and stays down until that is mended", cause=cause)
                    return
                pause = FIRST_PAUSE if time.monotonic() - began > LONGEST_PAUSE else pause
                log.exception("failed, and will start again", cause=self.reason, seconds=pause)
            if self._task.cancelling():  # An error on the way out must not undo a stop.
                return
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def _ready(self) -> None:
        self._become("running")
        log.info("running", user=self._shared.fleet.agents[self.id].user_id)

    def _become(self, state: State, reason: str = "") -> None:
        self.state, self.reason = state, reason


def _first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = (error.subgroup(AccountError) or error).exceptions[0]
    return error

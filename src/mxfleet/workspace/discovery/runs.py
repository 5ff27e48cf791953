"""Starts, resumes or reuses a run, and takes it through its stages within its limits."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from secrets import token_hex

import structlog

from mxfleet.child import ChildFailed
from mxfleet.concurrency import backoff, retry, until_cancelled
from mxfleet.core.ports import Model
from mxfleet.core.render.discovery import (
    LONGEST_TASK,
    RESUMABLE,
    STAGES,
    DiscoveryRun,
    Fault,
    Output,
    Stage,
    State,
)
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.people import TERMINAL
from mxfleet.core.wording import discovery as say
from mxfleet.store import discoveries
from mxfleet.store.database import Database, StoreError
from mxfleet.workspace.discovery.cache import inventory_of
from mxfleet.workspace.discovery.search import Search, StageError
from mxfleet.workspace.discovery.stages import PERCENT_DONE, RESULTS, WORK
from mxfleet.workspace.repo import Repo

MIN_PAUSE = 0.5
_MAX_PAUSE = 30

log = structlog.get_logger()


async def discover(
    repo: Repo,
    task: str,
    *,
    agent: Agent,
    database: Database,
    model: Model | None,
    mask: Mask,
    person: str = TERMINAL,
    conversation: str = "",
    resume: str = "",
    progress: Callable[[DiscoveryRun], None] = lambda run: None,
    cancelled: asyncio.Event | None = None,
) -> DiscoveryRun:
    """Run discovery and return the final state of the run.

    Setting `cancelled` ends the run permanently. Cancelling this coroutine only pauses it. If a
    conversation repeats a task, it gets the earlier result unless a file has changed. If a person
    repeats an interrupted task, it is resumed.
    """
    task = mask(task.strip().encode(errors="replace").decode()[: LONGEST_TASK + 1])
    run = DiscoveryRun("", agent.id, repo.name, str(repo.root), task, person, conversation)
    search = Search(run, repo, agent, database, model if agent.llm else None, mask, progress)
    try:
        await _open(search, resume)
        if search.run.state is not State.COMPLETED:
            await _run_stages(search, cancelled or asyncio.Event())
    except asyncio.CancelledError:
        await _end(search, replace(search.run, state=State.PAUSED))
        raise
    except (StageError, StoreError) as error:
        problem = error if isinstance(error, StageError) else _system_error(search, error)
        failed = replace(search.run, state=State.FAILED, fault=problem.fault, why=problem.why)
        await _end(search, failed)
    return search.run


async def _open(search: Search, resume: str) -> None:
    database, agent = search.database, search.agent
    keep = min(search.limits.keep, agent.retention or search.limits.keep)
    await discoveries.erase(database, agent.id, time.time() - keep)
    run = await (_by_id(search, resume) if resume else _for_task(search))
    if run.state is not State.COMPLETED:
        run = replace(run, state=State.CREATED, fault=None, why="")
        search.outputs = await discoveries.outputs(database, run.id)
    search.run = run
    # A reused result is stored again too, so that it is the conversation's latest.
    await discoveries.hold(database, replace(run, reused=False), search.holder, time.time())


async def _by_id(search: Search, run_id: str) -> DiscoveryRun:
    run, language = await discoveries.get(search.database, run_id), search.agent.language
    if not run or run.agent != search.agent.id:
        raise StageError(Fault.INPUT, say.NO_RUN(language, run=run_id))
    if run.root != search.run.root:
        raise StageError(Fault.INPUT, say.OTHER_REPO(language, run=run.id))
    if run.state is State.CANCELLED:
        raise StageError(Fault.INPUT, say.NOT_RESUMABLE(language, run=run.id))
    return run


async def _for_task(search: Search) -> DiscoveryRun:
    new, language = search.run, search.agent.language
    if not new.task:
        raise StageError(Fault.INPUT, say.NO_TASK(language))
    if len(new.task) > LONGEST_TASK:
        raise StageError(Fault.INPUT, say.LONG_TASK(language, most=LONGEST_TASK))
    if earlier := new.conversation and await _same_task(search):
        with suppress(ChildFailed, TimeoutError):  # The first stage will retry, and report.
            inventory = await inventory_of(search.repo, search.limits, language)
            if earlier.stamp in ("", inventory.stamp):
                return replace(earlier, reused=earlier.state is State.COMPLETED)
    return replace(new, id=token_hex(5))


async def _same_task(search: Search) -> DiscoveryRun | None:
    new, root, words = search.run, search.repo.root, search.run.task.lower().split()
    runs = await discoveries.in_conversation(search.database, new.agent, new.conversation, root)
    for run in runs:
        # Another person's unfinished run may still be in progress.
        is_open = run.state in RESUMABLE and run.person == new.person
        if run.task.lower().split() == words and (is_open or run.state is State.COMPLETED):
            return run
    return None


async def _run_stages(search: Search, cancelled: asyncio.Event) -> None:
    work = asyncio.create_task(_all_stages(search))
    try:
        await until_cancelled(cancelled, work)
    finally:
        await asyncio.wait([work])  # It may still be recording what the model has cost.
    if work.cancelled():
        await _end(search, replace(search.run, state=State.CANCELLED))
    else:
        work.result()


async def _all_stages(search: Search) -> None:
    limits, language = search.limits, search.agent.language
    deadline = time.monotonic() + limits.timeout
    await search.record(replace(search.run, state=State.RUNNING))
    for stage in STAGES[STAGES.index(search.run.stage) :]:
        began = time.monotonic()
        own = limits.stage_timeouts.get(stage, limits.timeout)
        try:
            async with asyncio.timeout(min(own, deadline - began)):
                output = await _with_retries(search, stage)
        except TimeoutError:
            is_own = stage in limits.stage_timeouts and own < deadline - began
            why, limit = (say.STAGE_TOO_SLOW, own) if is_own else (say.RUN_TOO_SLOW, limits.timeout)
            raise StageError(Fault.STAGE, why(language, limit=limit)) from None
        finally:
            took = search.run.seconds.get(stage, 0) + time.monotonic() - began
            search.run = replace(search.run, seconds={**search.run.seconds, stage: took})
        await search.record(_after(search.run, output), {stage: output})


def _after(run: DiscoveryRun, output: Output) -> DiscoveryRun:
    run = replace(run, percent=PERCENT_DONE[run.stage])
    # In the other stages, a path may be one that the model invented.
    if run.stage in (Stage.FILTER, Stage.VERIFY):
        run = replace(run, files=output.files[:RESULTS])
    if run.stage is STAGES[-1]:
        return replace(run, state=State.COMPLETED)
    return replace(run, stage=STAGES[STAGES.index(run.stage) + 1])


async def _with_retries(search: Search, stage: Stage) -> Output:
    async def attempt() -> Output:
        try:
            return await WORK[stage](search)
        except ChildFailed as error:
            raise _system_error(search, error) from error

    def failed(error: StageError) -> None:
        if not error.retryable:
            raise error
        run_id = search.run.id
        log.warning("a stage of discovery will be tried again", run=run_id, stage=stage.value)

    pauses = islice(backoff(MIN_PAUSE, _MAX_PAUSE), search.limits.retries)
    return await retry(attempt, StageError, pauses, failed)


def _system_error(search: Search, error: Exception) -> StageError:
    why = say.INTERNAL_ERROR(search.agent.language, cause=search.mask(str(error))[:300])
    return StageError(Fault.SYSTEM, why, retryable=True)


async def _end(search: Search, run: DiscoveryRun) -> None:
    """Store the run's final state. If that fails, it later resumes from the last stored state."""
    if search.run.state is not State.COMPLETED or run.state is State.FAILED:
        search.run = run
        with suppress(StageError, StoreError):
            await search.record(run)

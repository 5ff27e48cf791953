"""Starts, resumes or reuses a run, and takes it through its stages within its limits."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from secrets import token_hex

import structlog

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
from mxfleet.workspace.child import ChildFailed
from mxfleet.workspace.discovery.cache import inventory_of
from mxfleet.workspace.discovery.search import Search, Setback
from mxfleet.workspace.discovery.stages import PERCENT_DONE, RESULTS, WORK
from mxfleet.workspace.repo import Repo

FIRST_WAIT = 0.5
_LONGEST_WAIT = 30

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
    """The run as it ended. `cancelled` ends it for good; cancelling this call only pauses it.

    A conversation that repeats a task gets its earlier result, unless a file has changed since,
    and a person who repeats one that was broken off resumes it.
    """
    task = mask(task.strip().encode(errors="replace").decode()[: LONGEST_TASK + 1])
    run = DiscoveryRun("", agent.id, repo.name, str(repo.root), task, person, conversation)
    search = Search(run, repo, agent, database, model if agent.llm else None, mask, progress)
    try:
        await _open(search, resume)
        if search.run.state is not State.COMPLETED:
            await _until_cancelled(search, cancelled or asyncio.Event())
    except asyncio.CancelledError:
        await _end(search, replace(search.run, state=State.PAUSED))
        raise
    except (Setback, StoreError) as error:
        setback = error if isinstance(error, Setback) else _breakdown(search, error)
        failed = replace(search.run, state=State.FAILED, fault=setback.fault, why=setback.why)
        await _end(search, failed)
    return search.run


async def _open(search: Search, resume: str) -> None:
    database, agent = search.database, search.agent
    keep = min(search.limits.keep, agent.retention or search.limits.keep)
    await discoveries.erase(database, agent.id, time.time() - keep)
    run = await (_named(search, resume) if resume else _for_task(search))
    if run.state is not State.COMPLETED:
        run = replace(run, state=State.CREATED, fault=None, why="")
        search.outputs = await discoveries.outputs(database, run.id)
    search.run = run
    # A reused result is stored again too, so that it is the conversation's latest.
    await discoveries.hold(database, replace(run, reused=False), search.holder, time.time())


async def _named(search: Search, run_id: str) -> DiscoveryRun:
    run, language = await discoveries.get(search.database, run_id), search.agent.language
    if not run or run.agent != search.agent.id:
        raise Setback(Fault.INPUT, say.NO_RUN(language, run=run_id))
    if run.root != search.run.root:
        raise Setback(Fault.INPUT, say.OTHER_REPO(language, run=run.id))
    if run.state is State.CANCELLED:
        raise Setback(Fault.INPUT, say.NOT_RESUMABLE(language, run=run.id))
    return run


async def _for_task(search: Search) -> DiscoveryRun:
    new, language = search.run, search.agent.language
    if not new.task:
        raise Setback(Fault.INPUT, say.NO_TASK(language))
    if len(new.task) > LONGEST_TASK:
        raise Setback(Fault.INPUT, say.LONG_TASK(language, most=LONGEST_TASK))
    if earlier := new.conversation and await _same_task(search):
        with suppress(ChildFailed, TimeoutError):  # The first stage will retry, and report.
            inventory = await inventory_of(search.repo, search.limits, language)
            if earlier.stamp in ("", inventory.stamp):
                return replace(earlier, reused=earlier.state is State.COMPLETED)
    return replace(new, id=token_hex(5))


async def _same_task(search: Search) -> DiscoveryRun | None:
    new, root = search.run, search.repo.root
    for run in await discoveries.in_conversation(
        search.database, new.agent, new.conversation, root
    ):
        # Someone else's unfinished run may still be under way.
        is_open = run.state in RESUMABLE and run.person == new.person
        if run.task.lower().split() == new.task.lower().split() and (
            is_open or run.state is State.COMPLETED
        ):
            return run
    return None


async def _until_cancelled(search: Search, cancelled: asyncio.Event) -> None:
    work, waiting = asyncio.create_task(_all_stages(search)), asyncio.create_task(cancelled.wait())
    try:
        await asyncio.wait((work, waiting), return_when=asyncio.FIRST_COMPLETED)
    finally:
        work.cancel()
        waiting.cancel()
        await asyncio.gather(work, waiting, return_exceptions=True)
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
            if stage in limits.stage_timeouts and own < deadline - began:
                raise Setback(Fault.STAGE, say.STAGE_TOO_SLOW(language, limit=own)) from None
            raise Setback(Fault.STAGE, say.RUN_TOO_SLOW(language, limit=limits.timeout)) from None
        finally:
            took = search.run.seconds.get(stage, 0) + time.monotonic() - began
            search.run = replace(search.run, seconds={**search.run.seconds, stage: took})
        await search.record(_after(search.run, output), {stage: output})


def _after(run: DiscoveryRun, output: Output) -> DiscoveryRun:
    run = replace(run, percent=PERCENT_DONE[run.stage])
    if run.stage in (Stage.FILTER, Stage.VERIFY):  # Between them, a path may be the model's own.
        run = replace(run, files=output.files[:RESULTS])
    if run.stage is STAGES[-1]:
        return replace(run, state=State.COMPLETED)
    return replace(run, stage=STAGES[STAGES.index(run.stage) + 1])


async def _with_retries(search: Search, stage: Stage) -> Output:
    retries, wait = search.limits.retries, FIRST_WAIT
    while True:
        try:
            return await WORK[stage](search)
        except (Setback, ChildFailed) as error:
            setback = error if isinstance(error, Setback) else _breakdown(search, error)
        if not (setback.passing and retries):
            raise setback
        log.warning(
            "a stage of discovery will be tried again", run=search.run.id, stage=stage.value
        )
        await asyncio.sleep(wait)
        retries, wait = retries - 1, min(2 * wait, _LONGEST_WAIT)


def _breakdown(search: Search, error: Exception) -> Setback:
    why = say.BROKE(search.agent.language, cause=search.mask(str(error))[:300])
    return Setback(Fault.SYSTEM, why, passing=True)


async def _end(search: Search, run: DiscoveryRun) -> None:
    """A run that could not be stored stays as it was last seen there, and resumes from that."""
    if search.run.state is not State.COMPLETED or run.state is State.FAILED:
        search.run = run
        with suppress(Setback, StoreError):
            await search.record(run)

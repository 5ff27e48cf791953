"""The tools that find the files for a task: discovery, and a question's context."""

from dataclasses import replace

from mxfleet.core.ports import CallContext
from mxfleet.core.render.discovery import State, describe
from mxfleet.core.values import schema, workspace
from mxfleet.core.values.tool_calls import CLEANUP_GRACE, Json, Outcome, Status
from mxfleet.core.wording import workspace as say
from mxfleet.store import discoveries
from mxfleet.workspace.context import context as context_for
from mxfleet.workspace.discovery.runs import discover
from mxfleet.workspace.paths import Obstacle
from mxfleet.workspace.repo import Repo
from mxfleet.workspace.tools.workspace_context import TEXT, Reader, WorkspaceContext

_STATUS = {State.COMPLETED: Status.OK, State.CANCELLED: Status.CANCELLED}


def tools(desk: WorkspaceContext) -> list[Reader]:
    task, about = (
        schema.arguments(task=TEXT),
        "Find the repo's files that matter for a task, best first.",
    )
    room = schema.arguments(tokens={"type": "integer"}, task=TEXT, found={"type": "boolean"})
    return [
        Reader(
            desk,
            replace(desk.reader(workspace.FIND, about, task), cancel_grace=CLEANUP_GRACE),
            _find,
        ),
        Reader(
            desk,
            replace(
                desk.reader(workspace.FOUND, "", task, offered=False), cancel_grace=CLEANUP_GRACE
            ),
            _found,
        ),
        Reader(desk, desk.reader(workspace.CONTEXT, "", room, offered=False), _context),
    ]


async def _find(desk: WorkspaceContext, repo: Repo, asked: Json, context: CallContext) -> Outcome:
    language, trigger = desk.agent.language, context.trigger
    run = await discover(
        repo,
        asked["task"],
        agent=desk.agent,
        database=desk.database,
        model=desk.model,
        mask=desk.mask,
        person=trigger.sender.user,
        conversation=trigger.conversation.key,
        progress=lambda run: context.progress(Outcome(Status.RUNNING, why=describe(run, language))),
        cancelled=context.cancelled,
    )
    status, text = _STATUS.get(run.state, Status.FAILED), describe(run, language)
    if status is Status.OK:
        return Outcome(status, text, is_markdown=True)
    return Outcome(status, why=text)


async def _found(desk: WorkspaceContext, repo: Repo, asked: Json, context: CallContext) -> Outcome:
    """The conversation's last result, or a new one if it has none."""
    where = context.trigger.conversation.key
    if run := await discoveries.latest(desk.database, desk.agent.id, where, repo.root):
        text = say.REUSING(desk.agent.language, task=run.task[:300])
        return Outcome(Status.OK, text, is_markdown=True)
    if not asked["task"]:
        raise Obstacle(Status.REFUSED, say.NOTHING_FOUND_YET)
    return await _find(desk, repo, asked, context)


async def _context(
    desk: WorkspaceContext, repo: Repo, asked: Json, context: CallContext
) -> Outcome:
    where = context.trigger.conversation.key
    latest = discoveries.latest
    run = await latest(desk.database, desk.agent.id, where, repo.root) if asked["found"] else None
    limits, first = desk.workspace.context, run.files if run else ()
    text = await context_for(
        repo, asked["task"], limits, asked["tokens"], first=first, mask=desk.mask
    )
    return Outcome(Status.OK, text, say.SENT_AS_CONTEXT(desk.agent.language, repo=repo.name))

"""What the repo tools share: an agent's repos, and which one a conversation works in."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from mxfleet.core.ports import CallContext, Model
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.messages import Conversation
from mxfleet.core.values.tool_calls import Grant, Job, Json, Outcome, Status, ToolSpec
from mxfleet.core.values.workspace import Workspace
from mxfleet.core.wording import workspace as say
from mxfleet.store.database import Database
from mxfleet.store.kv import Notes
from mxfleet.workspace.paths import Obstacle
from mxfleet.workspace.repo import Repo

PATH = {"type": "string", "maxLength": 1024}
TEXT = {"type": "string", "maxLength": 200_000}


@dataclass(frozen=True)
class WorkspaceContext:
    agent: Agent
    workspace: Workspace
    repos: Mapping[str, Repo]
    database: Database
    model: Model | None
    mask: Mask

    async def repo_in(self, where: Conversation) -> Repo:
        """A thread works in its room's repo until it picks its own."""
        notes = Notes(self.database, self.agent.id)
        for place in (where, Conversation(where.room)) if len(self.repos) > 1 else ():
            if (name := await notes.get(f"repo/{place.key}")) in self.repos:
                return self.repos[str(name)]
        return next(iter(self.repos.values()))

    async def choose(self, where: Conversation, name: str) -> None:
        await Notes(self.database, self.agent.id).change({f"repo/{where.key}": name})

    def reader(self, name: str, about: str, parameters: Json, *, offered: bool = True) -> ToolSpec:
        grant, first = Grant(self.workspace.users), tuple(parameters["properties"])[:1]
        return ToolSpec(name, about, parameters, True, grant, offered, named_by=first)

    def outcome_of(self, error: Obstacle | OSError, path: str) -> Outcome:
        if isinstance(error, OSError):
            error = Obstacle(Status.FAILED, say.UNUSABLE, path=path, cause=error.strerror)
        return error.outcome(self.agent.language)


@dataclass(frozen=True)
class Reader:
    """A tool that changes no file."""

    desk: WorkspaceContext
    spec: ToolSpec
    answer: Callable[[WorkspaceContext, Repo, Json, CallContext], Awaitable[Outcome]]

    async def run(self, job: Job, context: CallContext) -> Outcome:
        repo = await self.desk.repo_in(context.trigger.conversation)
        try:
            return await self.answer(self.desk, repo, job.arguments, context)
        except (Obstacle, OSError) as error:
            return self.desk.outcome_of(error, job.arguments.get("path", "."))

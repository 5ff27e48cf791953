"""What the repo tools share: an agent's repos, and which one a conversation works in."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

from mxfleet.core.ports import CallContext, FunctionTool, Model, Tool
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.messages import Conversation
from mxfleet.core.values.tool_calls import Grant, Job, Json, Outcome, Status, ToolSpec
from mxfleet.core.values.workspace import Workspace
from mxfleet.core.wording import workspace as say
from mxfleet.store.database import Database
from mxfleet.store.kv import KVStore
from mxfleet.workspace.paths import ToolError
from mxfleet.workspace.repo import Repo

PATH = {"type": "string", "maxLength": 1024}
TEXT = {"type": "string", "maxLength": 200_000}


@dataclass(frozen=True)
class WorkspaceContext:
    """One agent's repos, and the services that its repo tools use."""

    agent: Agent
    workspace: Workspace
    repos: Mapping[str, Repo]
    database: Database
    model: Model | None
    mask: Mask

    async def repo_in(self, where: Conversation) -> Repo:
        """Return the conversation's repo. A thread uses its room's repo until it chooses one."""
        notes = KVStore(self.database, self.agent.id)
        for place in (where, Conversation(where.room)) if len(self.repos) > 1 else ():
            if (name := await notes.get(f"repo/{place.key}")) in self.repos:
                return self.repos[str(name)]
        return next(iter(self.repos.values()))

    async def choose(self, where: Conversation, name: str) -> None:
        """Store the repo that the conversation has chosen."""
        await KVStore(self.database, self.agent.id).change({f"repo/{where.key}": name})

    def reader(
        self, name: str, answer: "Answer", parameters: Json, about: str = "", grace: float = 0
    ) -> Tool:
        """Build a read-only tool. Models are offered it only if it has a description, `about`."""

        async def run(job: Job, context: CallContext) -> Outcome:
            repo = await self.repo_in(context.trigger.conversation)
            try:
                return await answer(self, repo, job.arguments, context)
            except (ToolError, OSError) as error:
                return self.outcome_of(error, job.arguments.get("path", "."))

        grant, first = Grant(self.workspace.users), tuple(parameters["properties"])[:1]
        spec = ToolSpec(name, about, parameters, True, grant, bool(about), named_by=first)
        return FunctionTool(replace(spec, cancel_grace=grace), run)

    def outcome_of(self, error: ToolError | OSError, path: str) -> Outcome:
        """Turn an error about this path into the call's outcome."""
        if isinstance(error, OSError):
            error = ToolError(Status.FAILED, say.UNUSABLE, path=path, cause=error.strerror)
        return error.outcome(self.agent.language)


Answer = Callable[[WorkspaceContext, Repo, Json, CallContext], Awaitable[Outcome]]

"""The tools that change files. A change is planned for the diff, and again just before saving."""

import asyncio
import threading
from dataclasses import dataclass, replace
from typing import get_args

from mxfleet.core.ports import CallContext
from mxfleet.core.text.excerpts import Claim, is_excerpt
from mxfleet.core.values import schema, workspace
from mxfleet.core.values.messages import Trigger
from mxfleet.core.values.tool_calls import Job, Outcome, Proposal, Status, ToolSpec
from mxfleet.core.wording import workspace as say
from mxfleet.workspace import changes, diffs, saving
from mxfleet.workspace.changes import Change
from mxfleet.workspace.discovery.cache import forget_files
from mxfleet.workspace.paths import ToolError, locate, name_of
from mxfleet.workspace.repo import Repo
from mxfleet.workspace.tools.workspace_context import PATH, TEXT, WorkspaceContext

# Set by the offer to save a code block, which may turn out to be an excerpt.
_BLOCK = {"enum": list(get_args(Claim)), "description": "Leave this out."}
_FROM_AND_TO = schema.arguments(path=PATH, to=PATH)
_TOOLS = {
    workspace.WRITE: (
        "Create or replace a whole file.",
        schema.arguments(optional=["block"], path=PATH, content=TEXT, block=_BLOCK),
    ),
    workspace.EDIT: (
        "Replace `old`, which must occur exactly once, with `new`. An empty `old` appends.",
        schema.arguments(path=PATH, old=TEXT, new=TEXT),
    ),
    workspace.COPY: ("Copy a file, or a folder's files.", _FROM_AND_TO),
    workspace.MOVE: ("Move or rename a file, or a folder's files.", _FROM_AND_TO),
}

# This stops two approved changes to one file from both seeing its old content.
_write_lock = threading.Lock()


@dataclass(frozen=True)
class Writer:
    """A tool that changes files after its diff has been approved."""

    env: WorkspaceContext
    spec: ToolSpec

    async def propose(self, job: Job, trigger: Trigger) -> Proposal | Outcome:
        """Plan the change, and return the diff to approve."""
        repo = await self.env.repo_in(trigger.conversation)
        return await asyncio.to_thread(self._propose, repo, job)

    async def run(self, job: Job, context: CallContext) -> Outcome:
        """Save the approved change, unless the files have changed since the proposal."""
        repo = self.env.repos.get(job.proposal.repo) if job.proposal else None
        if not repo:
            return Outcome(Status.REFUSED, why=say.CHANGED(self.env.agent.language))
        outcome = await asyncio.to_thread(self._save, repo, job)
        forget_files(repo)
        return outcome

    def _propose(self, repo: Repo, job: Job) -> Proposal | Outcome:
        path = job.arguments["path"]
        try:
            planned = _changes(repo, job)
            if all(each.before == each.after and not each.moves for each in planned):
                text = say.UNCHANGED(self.env.agent.language, path=job.arguments.get("to", path))
                return Outcome(Status.OK, text, is_markdown=True)
            if claim := job.arguments.get("block"):
                file = (planned[0].before or b"").decode(errors="replace")
                if is_excerpt(job.arguments["content"], file, claim):
                    why = say.EXCERPT(self.env.agent.language, path=path)
                    return Outcome(Status.SKIPPED, why=why)
            return diffs.proposal(repo, planned, self.env.mask)
        except (ToolError, OSError) as error:
            return self.env.outcome_of(error, path)

    def _save(self, repo: Repo, job: Job) -> Outcome:
        language, path, done = self.env.agent.language, job.arguments["path"], 0
        changed = Outcome(Status.REFUSED, why=say.CHANGED(language))
        with _write_lock:
            try:
                planned, source = _changes(repo, job), locate(repo, path)
            except (ToolError, OSError):
                return changed
            if not job.proposal or diffs.stamp(planned) != job.proposal.stamp:
                return changed
            try:
                for change in planned:
                    saving.save(change)
                    done += 1
            except OSError as error:
                failure = self.env.outcome_of(error, name_of(repo, planned[done].path))
                partly = say.PARTLY_DONE(language, done=done, total=len(planned)) if done else ""
                return replace(failure, why=f"{failure.why} {partly}".strip())
            if job.tool == workspace.MOVE:
                saving.remove_if_empty(source)
        sentence = {workspace.COPY: say.COPIED, workspace.MOVE: say.MOVED}.get(job.tool, say.SAVED)
        text = sentence(language, source=path, path=job.arguments.get("to", path))
        return Outcome(Status.OK, text, is_markdown=True)


def tools(env: WorkspaceContext) -> list[Writer]:
    """Build the writing tools, if the workspace allows writing."""
    if not (grant := env.workspace.writing):
        return []
    return [
        Writer(env, ToolSpec(name, about, parameters, grant=grant, named_by=("path", "to")))
        for name, (about, parameters) in _TOOLS.items()
    ]


def _changes(repo: Repo, job: Job) -> list[Change]:
    asked = job.arguments
    match job.tool:
        case workspace.WRITE:
            return changes.write(repo, asked["path"], asked["content"])
        case workspace.EDIT:
            return changes.edit(repo, asked["path"], asked["old"], asked["new"])
    return changes.copy(repo, asked["path"], asked["to"], moves=job.tool == workspace.MOVE)

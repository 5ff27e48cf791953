"""The tools that pick a repo, and list, read and search it."""

import asyncio

from mxfleet.core.ports import CallContext
from mxfleet.core.text import markdown
from mxfleet.core.values import schema, workspace
from mxfleet.core.values.tool_calls import Json, Outcome, Status
from mxfleet.core.wording import workspace as say
from mxfleet.workspace import reading
from mxfleet.workspace.child import in_child
from mxfleet.workspace.paths import Obstacle, as_typed, name_of
from mxfleet.workspace.repo import Repo
from mxfleet.workspace.tools.workspace_context import PATH, Reader, WorkspaceContext

SEARCH_SECONDS = 20


def tools(desk: WorkspaceContext) -> list[Reader]:
    """The descriptions are short because a local model's window is."""
    line, pattern = {"type": "integer", "minimum": 1}, PATH | {"minLength": 1}
    specs = {
        _list: desk.reader(
            workspace.LIST,
            "List a folder of the repo. All paths start at the repo's root.",
            schema.arguments(path=PATH, optional=["path"]),
        ),
        _read: desk.reader(
            workspace.READ,
            "Read a file of the repo, from a line on.",
            schema.arguments(path=PATH, line=line, optional=["line"]),
        ),
        _search: desk.reader(
            workspace.SEARCH,
            "Search the repo's lines and file names for a text or regex, in any letter case.",
            schema.arguments(pattern=pattern, path=PATH, optional=["path"]),
        ),
        _choose: desk.reader(workspace.CHOOSE, "", schema.arguments(name=PATH), offered=False),
    }
    return [Reader(desk, spec, answer) for answer, spec in specs.items()]


async def _list(desk: WorkspaceContext, repo: Repo, asked: Json, context: CallContext) -> Outcome:
    path, language = asked.get("path", "."), desk.agent.language
    return Outcome(Status.OK, await asyncio.to_thread(reading.listing, repo, path, language))


async def _read(desk: WorkspaceContext, repo: Repo, asked: Json, context: CallContext) -> Outcome:
    path, line, language = asked["path"], int(asked.get("line", 1)), desk.agent.language
    text = await asyncio.to_thread(reading.page, repo, path, line, desk.mask, language)
    return Outcome(Status.OK, text)


async def _search(desk: WorkspaceContext, repo: Repo, asked: Json, context: CallContext) -> Outcome:
    under = name_of(repo, await asyncio.to_thread(as_typed, repo, asked.get("path", ".")))
    terms = (repo, under, asked["pattern"], desk.mask, desk.agent.language)
    try:
        return Outcome(Status.OK, await in_child(SEARCH_SECONDS, reading.search, *terms))
    except TimeoutError:
        raise Obstacle(Status.TIMED_OUT, say.SLOW_SEARCH, seconds=SEARCH_SECONDS) from None


async def _choose(desk: WorkspaceContext, repo: Repo, asked: Json, context: CallContext) -> Outcome:
    """With no name, it lists them."""
    language, names = desk.agent.language, {name.lower(): name for name in desk.repos}
    if not asked["name"]:
        marks = {repo.name: f" {say.IN_USE(language)}"}
        text = "\n".join(f"- {markdown.code(name)}{marks.get(name, '')}" for name in desk.repos)
    elif name := names.get(asked["name"].lower()):
        await desk.choose(context.trigger.conversation, name)
        text = say.CHOSEN(language, name=name)
    else:
        known = ", ".join(desk.repos)
        raise Obstacle(Status.FAILED, say.NO_SUCH_REPO, name=asked["name"][:100], names=known)
    return Outcome(Status.OK, text, is_markdown=True)

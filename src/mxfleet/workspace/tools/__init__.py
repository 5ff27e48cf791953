"""The tools of an agent with a workspace."""

from mxfleet.core.ports import Tool
from mxfleet.workspace.tools import find, read, write
from mxfleet.workspace.tools.workspace_context import WorkspaceContext

__all__ = ["WorkspaceContext", "repo_tools"]


def repo_tools(env: WorkspaceContext) -> dict[str, Tool]:
    """Build all the repo tools of one agent, by name."""
    tools: list[Tool] = [*read.tools(env), *find.tools(env), *write.tools(env)]
    return {tool.spec.name: tool for tool in tools}

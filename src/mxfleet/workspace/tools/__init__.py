"""The tools of an agent with a workspace."""

from mxfleet.core.ports import Tool
from mxfleet.workspace.tools import find, read, write
from mxfleet.workspace.tools.workspace_context import WorkspaceContext

__all__ = ["WorkspaceContext", "repo_tools"]


def repo_tools(desk: WorkspaceContext) -> dict[str, Tool]:
    tools: list[Tool] = [*read.tools(desk), *find.tools(desk), *write.tools(desk)]
    return {tool.spec.name: tool for tool in tools}

"""The tools of an agent with a workspace."""

from mxfleet.core.ports import Tool
from mxfleet.workspace.tools import finding, looking, writing
from mxfleet.workspace.tools.desk import Desk

__all__ = ["Desk", "repo_tools"]


def repo_tools(desk: Desk) -> dict[str, Tool]:
    tools: list[Tool] = [*looking.tools(desk), *finding.tools(desk), *writing.tools(desk)]
    return {tool.spec.name: tool for tool in tools}

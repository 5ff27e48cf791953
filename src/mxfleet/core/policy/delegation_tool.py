"""Declares `ask_agent`. It is implemented in runtime/delegation.py, because it runs a turn."""

from collections.abc import Iterable

from mxfleet.core.values import schema
from mxfleet.core.values.settings import ToolSettings
from mxfleet.core.values.tool_calls import CLEANUP_GRACE, ToolSpec

ASK_AGENT = "ask_agent"
ARGUMENTS = schema.arguments(
    agent={"type": "string"}, question={"type": "string", "minLength": 1, "maxLength": 20_000}
)


def spec(settings: ToolSettings, descriptions: Iterable[str]) -> ToolSpec:
    """The tool's spec. `descriptions` tells the model about each agent that it may ask."""
    properties, agents = ARGUMENTS["properties"], "; ".join(descriptions)
    agent = {**properties["agent"], "enum": list(settings.agents)}
    return ToolSpec(
        ASK_AGENT,
        f"Ask another agent a question. It sees nothing but the question. Agents: {agents}.",
        {**ARGUMENTS, "properties": {**properties, "agent": agent}},
        grant=settings.grant,
        repeatable=True,  # The other agent's calls go through that agent's gate.
        long_running=True,
        cancel_grace=CLEANUP_GRACE,
    )

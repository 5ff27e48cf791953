"""What a built-in tool declares, and what it is given when it runs."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mxfleet.core.ports import CallContext, Chat
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.monitoring import Monitoring
from mxfleet.core.values.settings import ToolSettings
from mxfleet.core.values.tool_calls import Job, Json, Outcome, Status, ToolSpec
from mxfleet.core.wording import Language, Sentence
from mxfleet.tools.builtin import BUILT_IN


@dataclass(frozen=True)
class Declaration:
    """Everything about a built-in tool that does not depend on an agent's config."""

    arguments: Json  # A JSON Schema for an object.
    description: str = ""  # For the model. The list of what it may reach is appended to it.
    # None if another package builds the tool.
    run: Callable[["BuiltInTool", Json, CallContext], Awaitable[Outcome]] | None = None
    read_only: bool = False
    preload: str = ""  # A slow module that `run` imports. It is loaded when the agent starts.


@dataclass(frozen=True)
class BuiltInTool:
    """A declared tool, set up for one agent."""

    declaration: Declaration
    settings: ToolSettings
    chat: Chat
    mask: Mask
    language: Language
    private: Sequence[Path]  # The fleet's own files, which no tool may read.
    monitoring: Monitoring

    @property
    def allowed(self) -> str:
        """The domains, paths or rooms that the config allows, as text."""
        return ", ".join(map(str, getattr(self.settings, BUILT_IN[self.settings.name].scope)))

    @property
    def spec(self) -> ToolSpec:
        """What the gate and the model know about the tool."""
        tool, settings, scope = self.declaration, self.settings, BUILT_IN[self.settings.name].scope
        about = tool.description + (f" Allowed {scope}: {self.allowed}." if scope else "")
        return ToolSpec(settings.name, about, tool.arguments, tool.read_only, settings.grant)

    async def run(self, job: Job, context: CallContext) -> Outcome:
        """Call the declared function."""
        assert self.declaration.run
        return await self.declaration.run(self, job.arguments, context)

    def error(self, status: Status, why: Sentence, **values: object) -> Outcome:
        """An unsuccessful outcome, explained in the agent's language with secrets masked."""
        return Outcome(status, why=self.mask(why(self.language, **values)))

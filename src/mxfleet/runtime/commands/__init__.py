"""The built-in chat commands that need the store or other turns, one module for each.

A module is named after its command, and has `async def run(call: Invocation) -> Outcome | None`. It
returns None if it has already recorded its outcome, together with a change to another turn.
"""

from dataclasses import dataclass
from importlib import import_module

from mxfleet.core.planning.chat_commands import name_of
from mxfleet.core.values.actions import Action, BuiltInCommand
from mxfleet.core.values.journal import Ended
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.runtime.active_turn import ActiveTurn, SharedState

QUIET = Outcome(Status.OK)  # An outcome that sends no message.


@dataclass(frozen=True)
class Invocation:
    """One use of a command."""

    active: ActiveTurn
    place: str
    action: Action
    shared: SharedState

    @property
    def args(self) -> str:
        """What was typed after the command's name."""
        return self.action.args if isinstance(self.action, BuiltInCommand) else ""

    @property
    def code(self) -> str:
        """The first word that was typed after the name, without a phone's capitals and marks."""
        return "".join(self.args.split()[:1]).strip("`'\".,:;!").lower()[:32]


async def perform(call: Invocation) -> None:
    """Run the command, and record its outcome."""
    if outcome := await import_module(f"{__name__}.{name_of(call.action)}").run(call):
        await call.active.record(Ended(call.place, outcome))

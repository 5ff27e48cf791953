"""What a turn can set out to do. A rule's actions are templates, which planning fills in."""

from dataclasses import dataclass, field

from mxfleet.core.values.tool_calls import Reason, ToolCall


@dataclass(frozen=True)
class Reply:
    text: str  # Markdown.
    # Set if the reply is a refusal. It stays out of the repr, from which schedules get their keys.
    refusal: Reason | None = field(default=None, repr=False)


@dataclass(frozen=True)
class React:
    emoji: str


@dataclass(frozen=True)
class Consult:
    """Put a question to the model, and run the tools that it calls."""

    prompt: str


RuleAction = Reply | React | ToolCall | Consult


@dataclass(frozen=True)
class Announce:
    """Post a message in whose thread the rest of the turn takes place."""

    text: str


@dataclass(frozen=True)
class Amend:
    """Edit what an earlier trigger announced."""

    trigger: str
    text: str


@dataclass(frozen=True)
class Vote:
    """Settle the request with this code, or the one shown in this event."""

    yes: bool
    code: str = ""
    event: str = ""
    reason: str = ""  # For a denial, as it was typed.


@dataclass(frozen=True)
class Cancel:
    event: str = ""  # Set when a reaction asks: only the turn that this event belongs to.


@dataclass(frozen=True)
class Withdraw:
    """Start nothing more for a message that was deleted."""

    event: str


@dataclass(frozen=True)
class Reset:
    """Marks where the conversation's history begins."""


@dataclass(frozen=True)
class BuiltInCommand:
    """Run the chat command of this name, from `runtime/commands/`. It is stored as `Report`."""

    subject: str
    args: str = ""


Action = RuleAction | Announce | Amend | Vote | Cancel | Withdraw | Reset | BuiltInCommand
Plan = tuple[Action, ...]

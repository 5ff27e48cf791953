"""The workspace's chat commands, and the offers to save an answer's code blocks."""

from mxfleet.core.text import command_parser
from mxfleet.core.text.code_blocks import named_blocks
from mxfleet.core.values import places, workspace
from mxfleet.core.values.actions import Action, Consult
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.journal import Requested, Turn
from mxfleet.core.values.messages import Message
from mxfleet.core.values.tool_calls import ToolCall
from mxfleet.core.wording import workspace as say
from mxfleet.core.wording.chat import NO_MODEL

_PLAN = (
    "Write an implementation plan for the task below, from the files that were found for it. "
    "Number the steps. In each, name the file and say what changes in it. End with how to test "
    "it. Change no file, and write no whole files.\n\n{task}"
)
_LONGEST_PATH = 4096  # Splitting takes quadratic time in a word's length.
_SAME_TASK = "The task is the one that the files were found for."


def planned(
    agent: Agent, command: command_parser.TypedCommand, usage: str
) -> tuple[Action, ...] | str:
    """The command's actions, or why it is refused."""
    language, rest = agent.language, command.args.strip()
    if not agent.workspace:
        return say.NO_WORKSPACE(language)
    match command.name:
        case "repos" | "repo":
            name = rest if command.name == "repo" else ""
            return (ToolCall(workspace.CHOOSE, {"name": name}),)
        case "ls":
            return (ToolCall(workspace.LIST, {"path": _path(rest) or "."}),)
        case "read" if rest:
            return (ToolCall(workspace.READ, _path_and_line(rest)),)
        case "find" if rest:
            return (ToolCall(workspace.FIND, {"task": rest}),)
        case "plan" if agent.llm:
            found = ToolCall(workspace.FOUND, {"task": rest})
            return found, Consult(_PLAN.format(task=rest or _SAME_TASK))
        case "plan":
            return NO_MODEL(language)
    return say.USAGE(language, usage=usage)


def offers(agent: Agent, turn: Turn, place: str, answer: str) -> list[tuple[str, ToolCall]]:
    """Return a write call for each code block that names a file, if a person can confirm it."""
    trigger, user = turn.trigger, turn.user
    present = isinstance(trigger, Message) and not trigger.via
    if not (present and turn.sender_type.is_person):
        return []
    # An offer that has begun continues, and the gate refuses it if needed.
    begun = turn.below(Requested, places.offers(place))
    if not (begun or (agent.workspace and agent.workspace.lets_write(user))):
        return []
    if any(isinstance(each, ToolCall) and each.tool == workspace.FOUND for each in turn.plan):
        return []  # A plan names files, but its blocks are excerpts.
    calls = []
    for index, block in enumerate(named_blocks(answer)):
        at = places.child(places.offers(place), index)
        arguments = {"path": block.path, "content": block.content}
        # A request from an earlier release must give the same job, or its approval fails.
        if not (request := turn.find(Requested, at)) or "block" in request.job.arguments:
            arguments["block"] = block.claim
        calls.append((at, ToolCall(workspace.WRITE, arguments)))
    return calls


def _path(text: str) -> str:
    """Read a path. Quotes around a name with spaces are optional."""
    split = command_parser.split(text.strip("`")) if len(text) <= _LONGEST_PATH else None
    return split[0] if split and len(split) == 1 else text.strip("`")


def _path_and_line(text: str) -> dict[str, str | int]:
    path, _, line = text.rpartition(":")
    if path and line.isascii() and line.isdecimal() and len(line) < 10:
        return {"path": _path(path), "line": max(1, int(line))}
    return {"path": _path(text)}

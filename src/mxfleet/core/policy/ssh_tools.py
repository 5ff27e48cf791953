"""Declares the two tools that run commands on hosts: one for people and rules, one for models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from mxfleet.core.policy import resuming
from mxfleet.core.text import markdown
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.command_templates import by_name
from mxfleet.core.values.ssh_policy import SSH, SSH_COMMAND, Command
from mxfleet.core.values.tool_calls import CLEANUP_GRACE, Json, ToolSpec

MAX_HOSTS_LISTED = 50  # For each command, so that a large inventory does not fill the prompt.

MODEL_ARGUMENTS: Json = {
    "type": "object",
    "properties": {
        "target": {
            "type": "string",
            "description": "A host's name, a tag, a list such as a,b or a glob such as web0*.",
            "maxLength": 255,
        },
        "command": {"type": "string", "description": "The whole command line.", "maxLength": 8000},
    },
    "required": ["target", "command"],
    "additionalProperties": False,
}


def specs(agent: Agent) -> Sequence[ToolSpec]:
    """The agent's tools for hosts. The one for models exists only if the config lists it."""
    # Its arguments come from our own planner, so they need no schema.
    typed = ToolSpec(
        SSH,
        "Run one of the operator's allowed commands, with the rights of the person who asked.",
        {},
        for_models=False,
        always_privileged=True,
        confirm_for_models=True,
        long_running=True,
        cancel_grace=CLEANUP_GRACE,
        resolve=partial(resuming.resolve, agent),
    )
    for_models = replace(
        typed,
        name=SSH_COMMAND,
        parameters=MODEL_ARGUMENTS,
        for_models=True,
        describe=partial(_manual, agent),
    )
    grants = (settings.grant for settings in agent.tools if settings.name == SSH_COMMAND)
    return [typed, *(replace(for_models, grant=grant) for grant in grants)]


def _manual(agent: Agent, user: str) -> str:
    """Describe for the model which commands this user may run."""
    lines = [
        "Run a command on a host, or on every host with a tag. `command` must be one of the lines "
        "below, word for word, with each {placeholder} filled in. A line that changes something "
        "is shown to people for approval first, so call the tool instead of asking for permission."
    ]
    for command in agent.ssh.granted(user):
        reach = agent.ssh.reach(command)
        names = (each.name for each in reach[:MAX_HOSTS_LISTED])
        targets = [*names, *dict.fromkeys(tag for each in reach for tag in each.tags)]
        values = (
            f"{name}: {' or '.join(kind) if isinstance(kind, tuple) else f'/{kind.pattern}/'}"
            for name, kind in command.args.items()
        )
        usual = (f"{name} is usually {value}" for name, value in command.defaults.items())
        listed = ", ".join(targets[: 2 * MAX_HOSTS_LISTED])
        more = f", of {len(reach)} hosts" if len(reach) > MAX_HOSTS_LISTED else ""
        facts = [command.help, _kind(command), *values, *usual, f"targets: {listed}{more}"]
        facts.append("read-only" if command.read_only else "changes something")
        template = markdown.code(command.run or by_name(command))
        line = template if command.name else "any other shell line"
        lines.append(f"- {line} ({'; '.join(filter(None, facts))})")
    return "\n".join(lines) if lines[1:] else "The person who asks may run no commands."


def _kind(command: Command) -> str:
    if command.rollout:
        return f"a rollout of {len(command.rollout.steps)} steps, which goes host by host"
    return f"sends the file {command.fetch} from one host to the room" if command.fetch else ""

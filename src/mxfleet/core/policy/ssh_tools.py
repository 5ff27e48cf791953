"""Declares the two tools that run commands on hosts: one for people and rules, one for models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from mxfleet.core.policy import resuming
from mxfleet.core.text import markdown
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.ssh_policy import SSH, SSH_COMMAND
from mxfleet.core.values.tool_calls import CLEANUP_GRACE, Json, ToolSpec

MODEL_ARGUMENTS: Json = {
    "type": "object",
    "properties": {
        "target": {
            "type": "string",
            "description": "A host's name, or a tag for all hosts that have it.",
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
        targets = (name for each in agent.ssh.reach(command) for name in (each.name, *each.tags))
        values = (
            f"{name}: {' or '.join(kind) if isinstance(kind, tuple) else f'/{kind.pattern}/'}"
            for name, kind in command.args.items()
        )
        facts = [command.help, *values, f"targets: {', '.join(dict.fromkeys(targets))}"]
        facts.append("read-only" if command.read_only else "changes something")
        line = markdown.code(command.run) if command.run else "any other shell line"
        lines.append(f"- {line} ({'; '.join(filter(None, facts))})")
    return "\n".join(lines) if lines[1:] else "The person who asks may run no commands."

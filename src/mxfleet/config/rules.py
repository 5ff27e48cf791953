"""Rules, and the `do` lists that schedules and webhooks have too."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mxfleet.config import formats, grants
from mxfleet.config.fields import Field
from mxfleet.config.problems import suggest
from mxfleet.config.ssh import target_or_tag
from mxfleet.config.tools import BUILT_IN
from mxfleet.core.regex import patterns
from mxfleet.core.text import guesses
from mxfleet.core.values.actions import Consult, React, Reply, RuleAction
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.rules import Rule, When
from mxfleet.core.values.ssh_policy import SSH, Argument, SshPolicy
from mxfleet.core.values.tool_calls import Json, ToolCall
from mxfleet.core.values.workspace import READING, WRITING

_MATCHERS = (
    *("command", "prefix", "regex", "always", "min_power_level", "sender", "direct", "mention"),
    *("all", "any", "not"),
)
_ACTIONS = ("reply", "react", "ssh", "tool", "llm")
_PLACEHOLDER = re.compile(r"\{[\w.-]+\}")


def read_rule(field: Field, agent: Agent) -> Rule:
    """`agent` has all that an action can refer to."""
    field.keys("when", "do", "help", "stop")
    when = read_when(field["when"])
    if not field["do"].each():
        field["do"].expected("a list of actions, such as [{reply: Hello}]")
    return Rule(when, read_do(field["do"], agent), field["help"].text(), field["stop"].flag(False))


def read_when(field: Field) -> When:
    if not field.keys(*_MATCHERS).entries():
        field.expected("a matcher, such as {command: ping} or {always: true}")
    for key in ("all", "any"):
        if field[key] and not field[key].each():
            field[key].expected("a list of matchers")
    command, sender = field["command"], field["sender"]
    when = When(
        command=formats.command_name(command, command.required("a name")) if command else None,
        prefix=field["prefix"].required("the text to look for") if field["prefix"] else None,
        regex=formats.regex(field["regex"]) if field["regex"] else None,
        min_power_level=field["min_power_level"].whole(None, -(2**53)),
        sender=grants.somebody(sender, "whose messages match") if sender else None,
        direct=field["direct"].flag(None),
        mention=field["mention"].flag(None),
        all=tuple(map(read_when, field["all"].each())),
        any=tuple(map(read_when, field["any"].each())),
        not_=read_when(field["not"]) if field["not"] else None,
    )
    if when.regex and "sender" in when.regex.groupindex:
        field["regex"].fault("a group named sender would let anyone pose as another; rename it")
    return when if field["always"].flag(True) else When(all=(when,), not_=When())


def groups_of(when: When) -> Iterator[str]:
    """The names of the regex groups that a match can capture."""
    yield from when.regex.groupindex if when.regex else ()
    for part in (*when.all, *when.any):
        yield from groups_of(part)


def read_do(field: Field, agent: Agent) -> tuple[RuleAction, ...]:
    actions = (_action(entry, agent) for entry in field.each())
    return tuple(action for action in actions if action)


def _action(field: Field, agent: Agent) -> RuleAction | None:
    if not field.is_mapping or len(field.keys(*_ACTIONS).entries()) != 1:
        field.fault(f"must be one action, each after a dash of its own: {', '.join(_ACTIONS)}")
    elif reply := field["reply"]:
        return Reply(reply.required("the text to say"))
    elif react := field["react"]:
        return React(react.required("an emoji"))
    elif ssh := field["ssh"]:
        return _ssh(ssh, agent.ssh)
    elif tool := field["tool"]:
        return _tool(tool, agent)
    elif llm := field["llm"]:
        prompt = llm if isinstance(llm.node.value, str) else llm.keys("prompt")["prompt"]
        return Consult(prompt.required("the question for the model") if prompt else "{text}")
    return None


def _ssh(field: Field, policy: SshPolicy) -> ToolCall | None:
    field.keys("command", "target", "args")
    name = field["command"].required("a name from ssh.commands").strip().removeprefix("!").lower()
    target = field["target"].required("a target's name or a tag").strip()
    if not (command := policy.commands.get(name)):
        mend = suggest(name, policy.commands, "add it there")
        field["command"].fault(f"ssh.commands has no {field['command'].written}; {mend}")
        return None
    if not _PLACEHOLDER.search(target):
        hosts = policy.hosts(target_or_tag(field["target"], policy))
        if hosts and set(hosts).isdisjoint(policy.reach(command)):
            field["target"].fault(f"!{name} may not run there; add it to that command's targets")
    given = field["args"].keys(*command.args)
    args = {key: _argument(given[key], kind) for key, kind in command.args.items()}
    return ToolCall(SSH, {"name": name, "target": target, "args": args})


def _argument(field: Field, kind: Argument) -> str:
    value = field.required("a value for this argument")
    if _PLACEHOLDER.search(value):
        return value
    if isinstance(kind, tuple) and value not in kind:
        mend = suggest(value, kind, guesser=guesses.name)
        field.fault(f"is none of the command's choices; {mend}")
    elif isinstance(kind, re.Pattern):
        with suppress(patterns.TooSlow):  # Then the gate refuses it, with the reason.
            if not patterns.fits(kind, value):
                field.fault("does not fit the command's regex for it; change one of the two")
    return value


def _tool(field: Field, agent: Agent) -> ToolCall | None:
    named = field.keys("name", "args")["name"] if field.is_mapping else field
    name, args = named.required("a tool's name").strip(), field["args"]
    schemas = {tool.name: _built_in_schema(tool.name) for tool in agent.tools}
    schemas |= {t.spec.name: t.spec.parameters for t in agent.plugin_tools if t.spec.for_models}
    if name in schemas:
        properties = schemas[name].get("properties", {})
        args.keys(*properties)
        for key in schemas[name].get("required", ()):
            if not args[key]:
                args[key].expected(f"this argument of {name}")
    elif any(name.startswith(f"{server.name}_") for server in agent.mcp):
        properties = {}  # Only the running server knows its tools.
    elif agent.workspace and name in (READING + WRITING if agent.workspace.writing else READING):
        properties = {}  # The gate checks the arguments.
    else:
        mend = "add it there" if name in BUILT_IN else suggest(name, schemas, "add it there")
        named.fault(f"{named.written} is not under `tools` or from an `mcp` server; {mend}")
        return None
    entries = args.entries().items()
    return ToolCall(name, {key: _value(entry, properties.get(key)) for key, entry in entries})


def _built_in_schema(name: str) -> Json:
    _, required, optional = BUILT_IN[name]
    properties = {key: {"type": "string"} for key in (*required, *optional)}
    return {"properties": properties, "required": required}


def _value(field: Field, schema: Json | None) -> Any:
    if not isinstance(field.node.value, str):
        return field.json()
    types = [each.get("type") for each in (schema or {}).get("anyOf", [schema or {}])]
    if "string" in types:
        return field.text()
    if "boolean" in types:
        return field.flag(False)
    value = field.json()
    if not schema and isinstance(value, float) and str(value) != field.text():
        field.fault(f"could be text or a number; put it in quotes, or write {value}")
    return value

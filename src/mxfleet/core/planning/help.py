"""What one person may do with an agent: `!help`, `!hosts`, and the tools offered to the model."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from mxfleet.core.policy.ssh_resolver import SSH_USAGE
from mxfleet.core.text import markdown
from mxfleet.core.values import rules
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.messages import Message
from mxfleet.core.values.rules import When
from mxfleet.core.values.ssh_policy import usage
from mxfleet.core.values.tool_calls import ToolSpec
from mxfleet.core.wording import chat as say


def commands(agent: Agent, message: Message, built_in: Mapping[str, str]) -> str:
    """Return the answer to `!help`: the commands that the sender can use."""
    title = f"**{markdown.escape(agent.name or agent.id)}**"
    parts = [f"{title}: {markdown.escape(agent.description)}" if agent.description else title]
    rows = (
        f"- {markdown.code(typed)} {text}".rstrip()
        for typed, text in _rows(agent, message, built_in).items()
    )
    parts.append("\n".join(rows))
    if agent.ssh.rooms and agent.ssh.granted(message.sender.user):
        parts.append(say.ONLY_IN_ROOMS(agent.language, rooms=", ".join(agent.ssh.rooms)))
    if agent.llm:
        parts.append((say.ASK_ME if message.direct else say.MENTION_ME)(agent.language))
    return "\n\n".join(parts)


def names(agent: Agent, message: Message, built_in: Mapping[str, str]) -> list[str]:
    """Return the names of the commands that the sender can use, for suggestions."""
    rows = _rows(agent, message, built_in)
    return [typed.split()[0][1:] for typed in rows if typed.startswith("!")]


def hosts(agent: Agent, user: str) -> str:
    """Return the answer to `!hosts`: each host, with the commands that the user may run on it."""
    rows, mine = [], agent.ssh.granted(user)
    reach = [(each.name or "ssh", {t.name for t in agent.ssh.reach(each)}) for each in mine]
    for target in agent.ssh.targets.values():
        runs = [f"!{name}" for name, allowed in reach if target.name in allowed]
        tags = f" ({', '.join(target.tags)})" if target.tags else ""
        if runs:
            rows.append(f"- {markdown.code(target.name)}{markdown.escape(tags)}: {' '.join(runs)}")
    return "\n".join(rows) or say.NO_HOSTS_FOR_YOU(agent.language)


def offered(specs: Iterable[ToolSpec], user: str) -> tuple[ToolSpec, ...]:
    """Return the tools that the model is offered when this user asks."""
    return tuple(
        replace(spec, description=spec.describe(user)) if spec.describe else spec
        for spec in specs
        if spec.for_models and spec.grant.admits(user)
    )


def _rows(agent: Agent, message: Message, built_in: Mapping[str, str]) -> dict[str, str]:
    language, rows = agent.language, dict[str, str]()
    for rule in agent.rules:
        for typed in _trigger_texts(rule.when, message, bool(rule.help)):
            rows[typed] = rows.get(typed) or markdown.escape(rule.help)
    mine = agent.ssh.granted(message.sender.user)
    for command in mine:
        text = markdown.escape(command.help) if command.name else say.HELP["shell"](language)
        note = say.NEEDS_APPROVAL(language) if command.approval else ""
        rows[usage(command) if command.name else SSH_USAGE] = f"{text} {note}".strip()
    return rows | {typed: text for typed, text in built_in.items() if typed not in rows}


def _trigger_texts(when: When, message: Message, documented: bool) -> list[str]:
    """Return what this person could type here to trigger the rule."""
    typed = [f"!{name}" for name in rules.commands_of(when)]
    if documented and not typed:
        typed = [when.prefix or (when.regex.pattern if when.regex else "…")]
    probes = ((text, replace(message, text=text)) for text in typed)
    loose = _without_patterns(when)
    return [
        text
        for text, probe in probes
        if any(rules.match(loose, probe, mentioned) is not None for mentioned in (False, True))
    ]


def _without_patterns(when: When) -> When:
    every, some = tuple(map(_without_patterns, when.all)), tuple(map(_without_patterns, when.any))
    return replace(when, prefix=None, regex=None, all=every, any=some)

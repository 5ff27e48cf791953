"""What one person may do with an agent: `!help`, and the tools offered to the model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mxfleet.core.planning import command_help
from mxfleet.core.policy.ssh_resolver import SSH_USAGE
from mxfleet.core.render.host_groups import height
from mxfleet.core.render.labels import join_lines
from mxfleet.core.text import command_parser, markdown
from mxfleet.core.values import rules
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.command_templates import usage
from mxfleet.core.values.messages import Message
from mxfleet.core.values.rules import When
from mxfleet.core.values.tool_calls import ToolSpec
from mxfleet.core.wording import Language, Sentence, chat, gate
from mxfleet.core.wording import help as say

ROOM = 24  # Lines on a phone for the operator's commands. Past that, only names are listed.
MOST_NAMES = 12  # In each group.


@dataclass(frozen=True)
class Entry:
    """One thing that a person can type, as `!help` lists it."""

    usage: str
    text: str  # Markdown.
    group: Sentence

    @property
    def name(self) -> str:
        """The command's name without its `!`, or "" for a rule that matches other text."""
        return self.usage.split()[0][1:] if self.usage.startswith("!") else ""


def commands(agent: Agent, message: Message, built_in: Sequence[Entry]) -> str:
    """Return the answer to `!help`: the commands that the sender can use, on about one screen."""
    language, own = agent.language, _own(agent, message)
    title = f"**{markdown.escape(agent.name or agent.id)}**"
    parts = [f"{title}: {markdown.escape(agent.description)}" if agent.description else title]
    in_full = _in_full(own, language)
    fits = height(in_full) <= ROOM
    parts.append(in_full if fits else _names_only(own, language))
    typed = {entry.usage for entry in own}
    groups = _by_group(each for each in built_in if each.usage not in typed and each.name != "help")
    parts.append(
        "\n".join(_inline(g, [f"!{e.name}" for e in es], language) for g, es in groups.items())
    )
    notes = [(say.MORE if fits else say.MORE_OF_MANY)(language)]
    if agent.ssh.rooms and agent.ssh.granted(message.sender.user):
        notes.append(chat.ONLY_IN_ROOMS(language, rooms=", ".join(agent.ssh.rooms)))
    if agent.llm:
        notes.append((chat.ASK_ME if message.direct else chat.MENTION_ME)(language))
    return "\n\n".join(filter(None, [*parts, join_lines(*notes)]))


def about(
    agent: Agent, message: Message, built_in: Sequence[Entry], typed: str, *, trusted: bool
) -> str:
    """Return the answer to `!help NAME`, or else list the commands that mention the word.

    A command that the sender may not use gets the same answer as one that does not exist.
    """
    language, user = agent.language, message.sender.user
    word = "".join(typed.split()[:1]).strip("`'\".,:;?!").lower()[:100]
    for command in agent.ssh.granted(user):
        if (command.name or "ssh") == word:
            return command_help.explain(agent, command, user, trusted=trusted)
    own = _own(agent, message)
    for entry in (*own, *built_in):
        if word and entry.name == word:
            details = say.DETAILS.get(word) if entry in built_in else None
            return join_lines(
                markdown.code(entry.usage), entry.text, details(language) if details else ""
            )
    entries = [*own, *built_in]
    found = [e for e in entries if word == "all" or word in f"{e.usage} {e.text}".lower()]
    if found:
        return _in_full(found, language)
    guess = command_parser.closest(word, names(agent, message, built_in))
    hint = gate.DID_YOU_MEAN(language, guess=f"!help {guess}") if guess else gate.SEE_HELP(language)
    return f"{say.NOTHING_FOUND(language, name=command_parser.visible(word))} {hint}"


def names(agent: Agent, message: Message, built_in: Sequence[Entry]) -> list[str]:
    """Return the names of the commands that the sender can use, for suggestions."""
    return [entry.name for entry in (*_own(agent, message), *built_in) if entry.name]


def offered(specs: Iterable[ToolSpec], user: str) -> tuple[ToolSpec, ...]:
    """Return the tools that the model is offered when this user asks."""
    return tuple(
        replace(spec, description=spec.describe(user)) if spec.describe else spec
        for spec in specs
        if spec.for_models and spec.grant.admits(user)
    )


def _own(agent: Agent, message: Message) -> list[Entry]:
    """The commands and rules from the agent's config that the sender can use."""
    language, entries = agent.language, dict[str, Entry]()
    for command in sorted(agent.ssh.granted(message.sender.user), key=lambda c: not c.read_only):
        text = markdown.escape(command.help) if command.name else chat.HELP["shell"](language)
        note = chat.NEEDS_APPROVAL(language) if command.approval else ""
        typed = usage(command) if command.name else SSH_USAGE
        group = say.LOOK if command.read_only else say.CHANGE
        entries[typed] = Entry(typed, f"{text} {note}".strip(), group)
    for rule in agent.rules:
        for typed in _trigger_texts(rule.when, message, bool(rule.help)):
            if typed not in entries or not entries[typed].text:
                entries[typed] = Entry(typed, markdown.escape(rule.help), say.OTHER)
    return list(entries.values())


def _by_group(entries: Iterable[Entry]) -> dict[Sentence, list[Entry]]:
    groups: dict[Sentence, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.group, []).append(entry)
    return groups


def _in_full(entries: Iterable[Entry], language: Language) -> str:
    return "\n\n".join(
        join_lines(
            f"**{group(language)}**",
            *(f"{markdown.code(each.usage)} {each.text}".rstrip() for each in members),
        )
        for group, members in _by_group(entries).items()
    )


def _names_only(entries: Iterable[Entry], language: Language) -> str:
    return "\n\n".join(
        _inline(group, [f"!{each.name}" if each.name else each.usage for each in members], language)
        for group, members in _by_group(entries).items()
    )


def _inline(group: Sentence, typed: Sequence[str], language: Language) -> str:
    more = len(typed) - MOST_NAMES
    rest = f" {chat.MORE_DROPPED(language, count=more)}" if more > 0 else ""
    return f"**{group(language)}:** {', '.join(map(markdown.code, typed[:MOST_NAMES]))}{rest}"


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

"""The operator's SSH policy, and the templates from which command lines are made."""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from mxfleet.core.text import quoting
from mxfleet.core.values.people import People
from mxfleet.core.values.rollout import HOST, Rollout
from mxfleet.core.values.settings import Target
from mxfleet.core.values.tool_calls import Approval

SSH = "ssh"  # The tool for typed commands and rules. It is never offered to a model.
SSH_COMMAND = "ssh_command"  # The tool for models.

ARGUMENT_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)

# A list of choices, or a regex for the whole value.
Argument = tuple[str, ...] | re.Pattern[str]


@dataclass(frozen=True)
class Command:
    """One of `ssh.commands`. `ssh.shell` is also a command, with no name and no `run`."""

    name: str
    run: str
    users: People
    args: Mapping[str, Argument] = field(default_factory=dict)
    targets: tuple[str, ...] = ()  # Names or tags; empty: all.
    approval: Approval | None = None
    read_only: bool = False
    timeout: float = 60
    parallel: int = 8
    help: str = ""
    rollout: Rollout | None = None  # In place of `run`.
    fetch: str = ""  # In place of `run`: the template of a file's path.
    tty: bool = False
    defaults: Mapping[str, str] = field(default_factory=dict)  # For arguments that are left out.


@dataclass(frozen=True)
class SshPolicy:
    """An agent's `ssh` section: its targets and commands, and who is trusted to run them."""

    trust: Literal["cross_signed", "encrypted", "any"] = "cross_signed"
    max_age: float = 300
    rooms: tuple[str, ...] = ()
    targets: Mapping[str, Target] = field(default_factory=dict)
    commands: Mapping[str, Command] = field(default_factory=dict)  # By lower-case name.
    shell: Command | None = None

    def hosts(self, name: str) -> tuple[Target, ...]:
        """The target of that name, or all with that tag, in any letter case."""
        return tuple(
            target
            for target in self.targets.values()
            if name.lower() in (each.lower() for each in (target.name, *target.tags))
        )

    def granted(self, user: str) -> list[Command]:
        """The commands that this user may run, the shell included."""
        return [
            each for each in (*self.commands.values(), self.shell) if each and user in each.users
        ]

    def reach(self, command: Command) -> tuple[Target, ...]:
        """The targets on which a command may run."""
        named = {target.name for name in command.targets for target in self.hosts(name)}
        everywhere = not command.targets
        return tuple(each for each in self.targets.values() if everywhere or each.name in named)


def _placeholders(names: Collection[str]) -> re.Pattern[str]:
    return re.compile(r"\{(" + ("|".join(names) or "(?!)") + r")\}")


def template_error(run: str, names: Collection[str]) -> str | None:
    """Return an error if a template has an unused argument, or one that quoting cannot protect."""
    found = list(_placeholders(names).finditer(run))
    if unused := [name for name in names if name not in {each[1] for each in found}]:
        return f"{{{unused[0]}}} is declared in args but not used; use it or remove it"
    for placeholder in found:
        if context := _unsafe_context(run[: placeholder.start()]):
            return (
                f"{placeholder[0]} is {context}, where a value could become code; "
                "write it bare, and its value is quoted for you"
            )
    return None


def misread_arguments(command: Command, target: Target) -> dict[str, str]:
    """Return the arguments whose quotes the target's login shell might misread, with that shell.

    This is not a config error, because the template is still safe for plain values and in other
    shells.
    """
    return {
        found[1]: shell
        for found in _placeholders(command.args).finditer(command.run)
        for shell in ([target.shell] if target.shell else quoting.SHELLS)
        if quoting.misreads(shell, command.run[: found.start()])
    }


def _unsafe_context(before: str) -> str | None:
    """Say why a placeholder after this text is unsafe, if it is. Doubtful cases count as unsafe."""
    quoted = quoting.QUOTED["sh"].findall(before)
    bare = quoting.QUOTED["sh"].sub("_", before)
    if any(quote in bare for quote in "'\"`"):
        return "inside quotes"
    nested = (re.sub(r"\$\([^()\"`]*\)|\$\{[^{}\"`]*\}|`[^`\"]*`", "", each) for each in quoted)
    if any(each.startswith('"') and re.search(r"\$[({]|`", each) for each in nested):
        return "inside or after nested quotes"
    if any(each.startswith("$'") and "\\'" in each for each in quoted):
        return "after quotes that shells read differently"
    if bare.endswith(("$", "\\")):
        return f"right after {bare[-1]}"
    if "<<" in bare.replace("<<<", ""):
        return "after a here-document"
    if re.search(r"(?:^|[\s;&|(])#", bare):
        return "after a comment"
    if re.search(r"[^\s$<>=(;&|]\([^()\s]*\Z", bare):
        return "inside a zsh glob qualifier"
    for opening, closing in (("((", "))"), ("[[", "]]"), ("${", "}"), ("$[", "]")):
        if opening in bare and closing not in bare.rpartition(opening)[2]:
            return f"inside {opening} {closing}"
    return None


def fill_step(template: str, values: Mapping[str, str], host: str) -> str:
    """The line of a rollout's step for one host."""
    return fill(template, {**values, HOST: host})


def render(command: Command, values: Mapping[str, str]) -> str:
    """The line of a plain command."""
    return fill(command.run, values)


def fill(run: str, values: Mapping[str, str]) -> str:
    """The command line, with each value quoted so that every login shell reads it the same."""

    def quoted(found: re.Match[str]) -> str:
        return quoting.quote(found[1] + values[found[2]], run[: found.start()], run[found.end() :])

    # A word's leading `=` or `%` is quoted with the value, or zsh or fish would expand it.
    return re.sub(r"((?<!\S)[=%]|)" + _placeholders(values).pattern, quoted, run)


def read_values(command: Command, words: list[str]) -> dict[str, str] | None:
    """Return the argument values that turn the command into these words, or None if none do."""
    try:
        expected = shlex.split(command.run)
    except ValueError:
        return None
    if len(expected) != len(words):
        return None
    values: dict[str, str] = {}
    for template, word in zip(expected, words, strict=True):
        parts = _placeholders(command.args).split(template)
        first, *others = map(re.escape, parts[::2])
        # The groups are atomic, to avoid backtracking through every split of a long word.
        inner = "".join(f"(?>(.*?){text})" for text in others[:-1])
        found = re.fullmatch(first + inner + (f"(.*){others[-1]}" if others else ""), word, re.S)
        if not found:
            return None
        for name, value in zip(parts[1::2], found.groups(), strict=True):
            if values.setdefault(name, value) != value:
                return None
    return values


def usage(command: Command) -> str:
    """Return how the command is typed in chat, such as `!restart TARGET nginx|redis`."""
    shown = (
        "|".join(map(shlex.quote, kind))
        if isinstance(kind, tuple) and len(kind) <= 6
        else name.upper()
        for name, kind in command.args.items()
    )
    return " ".join([f"!{command.name}", "TARGET", *shown])


def runs_on_hosts(tool: str) -> bool:
    """Whether this tool's target is a host. A repository may have the same name as a host."""
    return tool in (SSH, SSH_COMMAND)

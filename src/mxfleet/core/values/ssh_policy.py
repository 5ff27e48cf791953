"""The operator's SSH policy, and the templates from which command lines are made."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase, translate
from functools import cached_property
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

    @property
    def templates(self) -> list[str]:
        """Every shell line that it may run."""
        steps = self.rollout.steps if self.rollout else ()
        lines = (with_host(line, HOST) for step in steps for line in (step.run, step.undo))
        return list(filter(None, [self.run, *lines]))

    @cached_property
    def listed_targets(self) -> tuple[frozenset[str], tuple[str, ...]]:
        """The entries of `targets` in lower case, and the globs among them."""
        listed = frozenset(target_parts(",".join(self.targets).lower()))
        return listed, tuple(filter(is_glob, listed))


@dataclass(frozen=True)
class SshPolicy:
    """An agent's `ssh` section: its targets and commands, and who is trusted to run them."""

    trust: Literal["cross_signed", "encrypted", "any"] = "cross_signed"
    max_age: float = 300
    rooms: tuple[str, ...] = ()
    targets: Mapping[str, Target] = field(default_factory=dict)
    commands: Mapping[str, Command] = field(default_factory=dict)  # By lower-case name.
    shell: Command | None = None
    imports_hosts: bool = False  # The config has an `inventory` or a `config_file`.

    def target(self, name: str) -> Target | None:
        """The target of that name, in any letter case."""
        found = self._by_name_or_tag.get(name.lower(), ())
        return next((each for each in found[:1] if each.name.lower() == name.lower()), None)

    def hosts(self, typed: str) -> tuple[Target, ...]:
        """The targets that names, tags and globs select, in the order typed.

        Commas separate them, and letter case is ignored. If one selects nothing, so does the whole.
        """
        found = [self._select(part) for part in target_parts(typed)]
        unique = {target.name: target for targets in found for target in targets}
        return tuple(unique.values()) if all(found) else ()

    def granted(self, user: str) -> list[Command]:
        """The commands that this user may run, the shell included."""
        return [
            each for each in (*self.commands.values(), self.shell) if each and user in each.users
        ]

    def reach(self, command: Command) -> tuple[Target, ...]:
        """The targets on which a command may run."""
        return tuple(each for each in self.targets.values() if self.allows(command, each))

    def allows(self, command: Command, target: Target) -> bool:
        """Whether a command may run on a target.

        A local target sits beside the fleet's secrets, so no command reaches it by accident.
        """
        name, (listed, globs) = target.name.lower(), command.listed_targets
        if target.local and not command.name:
            return name in listed
        named = name in listed or any(tag.lower() in listed for tag in target.tags)
        if named or (target.local and not self._all_local):
            return named
        return not listed or any(fnmatchcase(name, glob) for glob in globs)

    def _select(self, part: str) -> Sequence[Target]:
        if not is_glob(part):
            return self._by_name_or_tag.get(part.lower(), ())
        matches = re.compile(translate(part.lower())).match
        return [each for each in self.targets.values() if matches(each.name.lower())]

    @cached_property
    def _by_name_or_tag(self) -> Mapping[str, Sequence[Target]]:
        tagged: dict[str, list[Target]] = {}
        for target in self.targets.values():
            for tag in {each.lower() for each in target.tags}:
                tagged.setdefault(tag, []).append(target)
        return tagged | {each.name.lower(): [each] for each in self.targets.values()}

    @cached_property
    def _all_local(self) -> bool:
        return not self.imports_hosts and all(each.local for each in self.targets.values())


def target_parts(typed: str) -> list[str]:
    """Split a list of targets at its commas."""
    return [part for part in dict.fromkeys(map(str.strip, typed.split(","))) if part]


def is_glob(part: str) -> bool:
    """Whether a target is a pattern, such as `web0*`, `web?` or `web[1-3]`."""
    return not set(part).isdisjoint("*?[")


def _placeholders(names: Collection[str]) -> re.Pattern[str]:
    return re.compile(r"\{(" + ("|".join(names) or "(?!)") + r")\}")


def template_error(run: str, names: Collection[str]) -> str | None:
    """Return an error if a template has an argument that quoting cannot protect."""
    for placeholder in _placeholders(names).finditer(run):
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
        for line in command.templates
        for found in _placeholders(command.args).finditer(line)
        for shell in ([target.shell] if target.shell else quoting.SHELLS)
        if quoting.misreads(shell, line[: found.start()])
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
    return fill(with_host(template, host), values)


def with_host(template: str, host: str) -> str:
    """Put a host's name in for `{host}`. A name needs no quotes, so it may stand anywhere."""
    return re.sub(rf"(?<!\$)\{{{HOST}\}}", lambda _: host, template)


def render(command: Command, values: Mapping[str, str]) -> str:
    """The line of a job: a shell line, a file's path, or a rollout's name and values."""
    if command.fetch:
        return _placeholders(values).sub(lambda found: values[found[1]], command.fetch)
    return fill(command.run or by_name(command), values)


def by_name(command: Command) -> str:
    """The template with which `!ssh` and a model ask for a command that has no `run`."""
    return " ".join([command.name, *(f"{{{name}}}" for name in command.args)])


def fetch_folder(command: Command) -> str:
    """The folder that a fetch cannot leave: the part of its path that no value changes."""
    fixed = _placeholders(command.args).split(command.fetch)[0]
    return fixed.rpartition("/")[0] or "/"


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
    words = [f"!{command.name}", "TARGET"]
    for name, kind in command.args.items():
        choices = kind if isinstance(kind, tuple) and len(kind) <= 6 else ()
        word = "|".join(map(shlex.quote, choices)) or name.upper()
        words.append(f"[{word}]" if name in command.defaults else word)
    return " ".join(words)


def runs_on_hosts(tool: str) -> bool:
    """Whether this tool's target is a host. A repository may have the same name as a host."""
    return tool in (SSH, SSH_COMMAND)

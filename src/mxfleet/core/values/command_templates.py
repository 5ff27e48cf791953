"""A command's templates: checking them, filling them in, and reading values back from a line."""

import re
import shlex
from collections.abc import Collection, Mapping

from mxfleet.core.text import quoting
from mxfleet.core.values.rollout import with_host
from mxfleet.core.values.settings import Target
from mxfleet.core.values.ssh_policy import Command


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

"""Turns a request for SSH into the exact job, if the commands' grants allow it.

A request names a command (`name`, with `args` from a rule or `words` as typed), or gives a command
line (`command`). Either way the line that runs is the operator's own, with each value quoted.
Only `ssh.shell` runs what was typed.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from mxfleet.core.regex import patterns
from mxfleet.core.text import command_parser, guesses, inline_code, quoting
from mxfleet.core.values.ssh_policy import (
    SSH,
    Argument,
    Command,
    SshPolicy,
    misread_arguments,
    read_values,
    render,
    usage,
)
from mxfleet.core.values.tool_calls import (
    Host,
    Job,
    Json,
    Reason,
    Refuse,
    Resolved,
    ToolCall,
    strictest,
)
from mxfleet.core.wording import Language
from mxfleet.core.wording import gate as say

LONGEST_REQUEST = 4000
SSH_USAGE = "!ssh TARGET COMMAND"


def typed(command: command_parser.TypedCommand) -> ToolCall:
    """The call for `!ssh ...`, or for a command typed by its name."""
    target, rest = [*inline_code.unwrap(command.args).split(maxsplit=1), "", ""][:2]
    target = inline_code.unwrap(target)
    if command.name == "ssh":
        return ToolCall(SSH, {"target": target, "command": rest})
    return ToolCall(SSH, {"target": target, "name": command.name, "words": rest})


def resolve(policy: SshPolicy, request: Json, user: str, language: Language) -> Resolved | Refuse:
    """Return the job for an SSH request, or the refusal."""
    asked = _Request(policy, request["target"], user, language)
    if "name" in request:
        return asked.by_name(request["name"], request.get("args", request.get("words", "")))
    line = inline_code.unwrap(command_parser.fix_punctuation(request["command"]))
    return asked.by_line(line.strip())


@dataclass(frozen=True)
class _BadValue:
    why: str
    timed_out: bool = False


@dataclass(frozen=True)
class _Request:
    policy: SshPolicy
    target: str
    user: str
    language: Language

    def by_name(self, name: str, given: str | Mapping[str, str]) -> Resolved | Refuse:
        text = given if isinstance(given, str) else " ".join(given.values())
        line = f"!{name} {self.target} {text}".strip()
        if not (command := self.policy.commands.get(name)):
            return self._refuse(line, say.NO_SUCH_COMMAND(self.language, line=f"!{name}"))
        if self.user not in command.users:
            why = say.NOT_GRANTED(self.language, user=self.user, name=name)
            return self._refuse(line, why, reason=Reason.NOT_GRANTED)
        if len(line) > LONGEST_REQUEST:
            return self._refuse(line, say.TOO_LONG(self.language, limit=LONGEST_REQUEST))
        if isinstance(given, str):
            values = command_parser.split(inline_code.unwrap_words(given))
            if values and len(values) < len(command.args):  # One span may hold several values.
                values = command_parser.split(inline_code.unwrap_words(given, str))
        else:
            values = [given[each] for each in command.args if each in given]
        if values is None:
            return self._refuse(line, say.OPEN_QUOTE(self.language))
        if not self.target or len(values) != len(command.args):
            error = (
                say.EXTRA_ARGUMENTS if len(values) > len(command.args) else say.MISSING_ARGUMENTS
            )
            hint = say.USAGE(self.language, usage=usage(command))
            return self._refuse(line, error(self.language), hint)
        named = dict(zip(command.args, values, strict=True))
        return self._with_values(command, named, self._check_values(command, named))

    def by_line(self, line: str) -> Resolved | Refuse:
        if not self.target or not line:
            hint = say.USAGE(self.language, usage=SSH_USAGE)
            return self._refuse(line, say.MISSING_ARGUMENTS(self.language), hint)
        if len(line) > LONGEST_REQUEST:
            return self._refuse(line, say.TOO_LONG(self.language, limit=LONGEST_REQUEST))
        if any(map(command_parser.is_hidden, line)):
            why = say.HIDDEN_CHARACTER(self.language, value=command_parser.visible(line))
            return self._refuse(line, why)
        matching = self._matching(inline_code.unwrap_words(line, str)) or self._matching(line)
        if matching:
            checked = [(*match, self._check_values(*match)) for match in matching]
            # A command whose regex timed out might have matched, and might be the strictest.
            fitting = [each for each in checked if not each[2] or each[2].timed_out]
            return _strictest_of([self._with_values(*each) for each in fitting or checked])
        if self.policy.shell and self.user in self.policy.shell.users:
            if inline_code.runs_output(line):
                return self._refuse(line, say.AMBIGUOUS_BACKTICKS(self.language))
            return self._on_targets(self.policy.shell, line)
        if command_parser.split(line) is None:
            return self._refuse(line, say.OPEN_QUOTE(self.language))
        mine = [each.run for each in self.policy.commands.values() if self.user in each.users]
        hint = self._hint(guesses.line(line, mine)) or say.SEE_HELP(self.language)
        return self._refuse(line, say.NO_SUCH_COMMAND(self.language, line=line), hint)

    def _matching(self, line: str) -> list[tuple[Command, dict[str, str]]]:
        """Return the commands whose template matches this line, each with its argument values."""
        typed_words = command_parser.split(line)
        return [
            (command, values)
            for command in self.policy.commands.values()
            if typed_words and (values := read_values(command, typed_words)) is not None
        ]

    def _with_values(
        self, command: Command, values: Mapping[str, str], error: _BadValue | None
    ) -> Resolved | Refuse:
        line = render(command, values)
        if self.user not in command.users:
            why = say.NOT_GRANTED(self.language, user=self.user, name=command.name)
            return self._refuse(line, why, reason=Reason.NOT_GRANTED)
        if error:
            return self._refuse(line, error.why)
        for target in {each.shell: each for each in self.policy.hosts(self.target)}.values():
            for name, shell in misread_arguments(command, target).items():
                if not quoting.is_plain(values[name]):
                    why = say.CANNOT_QUOTE(
                        self.language, value=values[name], shell=shell, target=target.name
                    )
                    return self._refuse(line, why)
        return self._on_targets(command, line)

    def _on_targets(self, command: Command, line: str) -> Resolved | Refuse:
        targets, reach = self.policy.hosts(self.target), self.policy.reach(command)
        if not targets:
            # Guess among all hosts, or a forbidden host's name could look like a typo of another.
            names = (n for each in self.policy.targets.values() for n in (each.name, *each.tags))
            guess = guesses.host(self.target, names)
            usable = any(guess in (each.name, *each.tags) for each in reach)
            typed_name = command_parser.visible(self.target[:100])
            why = say.NO_SUCH_TARGET(self.language, target=typed_name)
            hint = self._hint(guess if usable else None) or say.SEE_HOSTS(self.language)
            return self._refuse(line, why, hint)
        if outside := [each.name for each in targets if each not in reach]:
            name, allowed = command.name or "!ssh", ", ".join(command.targets)
            why = say.WRONG_TARGET(self.language, name=name, target=outside[0], allowed=allowed)
            return self._refuse(line, why)
        job = Job(
            SSH,
            line,
            hosts=tuple(Host(t.name, f"{t.user}@{t.host}:{t.port}") for t in targets),
            read_only=command.read_only,
            timeout=command.timeout,
            parallel=command.parallel,
        )
        return Resolved(job, command.approval)

    def _check_values(self, command: Command, values: Mapping[str, str]) -> _BadValue | None:
        for name, kind in command.args.items():
            try:
                if why := self._check_value(name, kind, values[name]):
                    return _BadValue(why)
            except patterns.TooSlow:
                return _BadValue(say.SLOW_PATTERN(self.language, name=name), timed_out=True)
        return None

    def _check_value(self, name: str, kind: Argument, value: str) -> str | None:
        language = self.language
        if any(map(command_parser.is_hidden, value)):
            return say.HIDDEN_CHARACTER(language, value=command_parser.visible(value))
        if isinstance(kind, re.Pattern):
            if value.startswith("-"):
                return say.LOOKS_LIKE_OPTION(language, value=value)
            if not patterns.fits(kind, value):
                return say.PATTERN_MISMATCH(language, value=value, name=name, pattern=kind.pattern)
        elif value not in kind:
            why = say.NOT_A_CHOICE(language, value=value, name=name, choices=", ".join(kind))
            return f"{why} {self._hint(guesses.name(value, kind))}".strip()
        return None

    def _hint(self, guess: str | None) -> str:
        return say.DID_YOU_MEAN(self.language, guess=guess) if guess else ""

    def _refuse(self, line: str, *why: str, reason: Reason = Reason.BAD_REQUEST) -> Refuse:
        names = [each.name for each in self.policy.hosts(self.target)] or [self.target[:100]]
        job = Job(SSH, line[:LONGEST_REQUEST], hosts=tuple(Host(name, "") for name in names))
        return Refuse(reason, " ".join(why), job)


def _strictest_of(matches: list[Resolved | Refuse]) -> Resolved | Refuse:
    if refusal := next((each for each in matches if isinstance(each, Refuse)), None):
        return refusal
    granted = [each for each in matches if isinstance(each, Resolved)]
    approval = strictest(*(each.approval for each in granted))
    jobs = [each.job for each in granted]
    chosen = max(granted, key=lambda each: each.approval.count if each.approval else -1).job
    read_only, parallel = all(job.read_only for job in jobs), min(job.parallel for job in jobs)
    return Resolved(replace(chosen, read_only=read_only, parallel=parallel), approval)

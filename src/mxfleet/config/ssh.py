"""The `ssh` section: who may run what, and where."""

from dataclasses import replace

from mxfleet.config import formats, grants
from mxfleet.config.fields import Field
from mxfleet.config.problems import suggest
from mxfleet.config.targets import read_targets
from mxfleet.core.text import guesses
from mxfleet.core.values.ssh_policy import (
    ARGUMENT_NAME,
    Argument,
    Command,
    SshPolicy,
    template_fault,
)

_SHELL_KEYS = ("users", "targets", "approval", "timeout", "parallel", "help")


def read_ssh(field: Field) -> SshPolicy:
    field.keys("trust", "max_age", "rooms", "targets", "commands", "shell")
    policy = SshPolicy(
        trust=field["trust"].choice(("cross_signed", "encrypted", "any"), SshPolicy.trust),
        max_age=field["max_age"].duration(SshPolicy.max_age),
        rooms=formats.rooms(field["rooms"]),
        targets=read_targets(field["targets"]),
    )
    commands: dict[str, Command] = {}
    for written, entry in field["commands"].entries().items():
        name = formats.command_name(entry, written)
        if name in commands:
            entry.fault(f"!{name} is defined twice, as letter case does not count; rename one")
        commands[name] = _command(name, entry, policy)
    shell = _shell(field["shell"], policy) if field["shell"] else None
    if (commands or shell) and not policy.targets:
        field["targets"].expected("a host for the commands to run on")
    return replace(policy, commands=commands, shell=shell)


def target_or_tag(field: Field, policy: SshPolicy) -> str:
    name = field.required("a target's name or a tag").strip()
    if not policy.hosts(name):
        known = (each for target in policy.targets.values() for each in (target.name, *target.tags))
        mend = suggest(name, dict.fromkeys(known), "add it under ssh.targets", guesser=guesses.host)
        field.fault(f"no target or tag is named {field.written}; {mend}")
    return name


def _rights(field: Field, policy: SshPolicy) -> Command:
    """What a named command and the shell have in common."""
    users = grants.somebody(field["users"], "who may run it")
    if field["targets"] and not field["targets"].each():
        field["targets"].fault("is empty; list targets or tags, or remove it to allow all")
    return Command(
        name="",
        run="",
        users=users,
        targets=tuple(target_or_tag(entry, policy) for entry in field["targets"].each()),
        approval=grants.approval(field["approval"], users),
        timeout=field["timeout"].duration(Command.timeout),
        parallel=field["parallel"].whole(Command.parallel),
        help=field["help"].text(),
    )


def _shell(field: Field, policy: SshPolicy) -> Command:
    shell = _rights(field.keys(*_SHELL_KEYS), policy)
    if not shell.approval:
        field["approval"].fault("a free shell needs an approval; set confirm or second_person")
    return shell


def _command(name: str, field: Field, policy: SshPolicy) -> Command:
    field.keys("run", "args", "read_only", *_SHELL_KEYS)
    run = field["run"].required("the command line").strip()
    if "\u00a0" in run:
        field["run"].fault("holds a no-break space, which a shell takes for a letter; retype it")
    args = {}
    for argument, entry in field["args"].entries().items():
        if ARGUMENT_NAME.fullmatch(argument):
            args[argument] = _argument(entry)
        else:
            entry.fault("cannot be an argument's name; use ASCII letters, digits and _")
    if fault := template_fault(run, args):
        field["run"].fault(fault)
    read_only = field["read_only"].flag(False)
    return replace(_rights(field, policy), name=name, run=run, args=args, read_only=read_only)


def _argument(field: Field) -> Argument:
    if isinstance(field.node.value, str):
        return formats.regex(field)
    if field.is_mapping or not field.each():
        field.expected("a list of choices, or a regex in quotes")
        return ()
    return tuple(choice.required("a choice") for choice in field.each())

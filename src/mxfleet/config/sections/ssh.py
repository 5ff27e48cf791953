"""The `ssh` section: who may run which commands on which hosts."""

from dataclasses import replace

from mxfleet.config.keys import formats, types
from mxfleet.config.keys.declare import Key, Keys, value_type
from mxfleet.config.keys.types import list_of, mapping_of
from mxfleet.config.parsing.fields import Field
from mxfleet.config.problems import suggest
from mxfleet.config.sections import grants
from mxfleet.config.sections.targets import targets
from mxfleet.core.text import guesses
from mxfleet.core.values.ssh_policy import (
    ARGUMENT_NAME,
    Argument,
    Command,
    SshPolicy,
    template_error,
)


@value_type("a regex, or a list of choices", list_of(types.text))
def _argument(field: Field) -> Argument:
    if isinstance(field.node.value, str):
        return formats.regex(field)
    if field.is_mapping or not field.each():
        field.expected("a list of choices, or a regex in quotes")
        return ()
    return tuple(choice.required("a choice") for choice in field.each())


def _argument_entries(field: Field) -> dict[str, Field]:
    for name, entry in field.entries().items():
        if not ARGUMENT_NAME.fullmatch(name):
            entry.report("cannot be an argument's name; use ASCII letters, digits and _")
    return {name: entry for name, entry in field.entries().items() if ARGUMENT_NAME.fullmatch(name)}


target_name = types.nonempty("a target's name or a tag", strip=True)


class ShellKeys(Keys, of=Command):
    """The right to run any command line. It must have an `approval`."""

    users = Key(grants.somebody("who may run it"), required=True)
    """Who may run it."""
    targets = Key(list_of(target_name))
    """The targets or tags on which it may run. The default is all of them."""
    approval = Key(grants.approval)
    """Who must approve each run."""
    timeout = Key(types.duration)
    """The time limit for each host."""
    parallel = Key(types.integer())
    """How many hosts run it at the same time."""
    help = Key(types.text)
    """Shown by `!help`, and to the model."""


class CommandKeys(ShellKeys, of=Command):
    """One allowed command. See [Commands](commands.md)."""

    run = Key(types.nonempty("the command line", strip=True), required=True)
    """The command line, with `{name}` for each argument."""
    args = Key(mapping_of(_argument, _argument_entries))
    """The allowed values of each argument. A regex must match the whole value."""
    read_only = Key(types.boolean)
    """Whether it changes nothing, so that the model may run it without asking."""


def _with_approval(field: Field, command: Command) -> Command:
    return replace(command, approval=grants.read_approval(field["approval"], command.users))


@ShellKeys.type
def _shell(field: Field) -> Command:
    shell = _with_approval(field, ShellKeys.build(field, name="", run=""))
    if not shell.approval:
        field["approval"].report("a free shell needs an approval; set confirm or second_person")
    return shell


def _commands(field: Field) -> dict[str, Command]:
    commands: dict[str, Command] = {}
    for written, entry in field.entries().items():
        name = formats.command_name(entry, written)
        if name in commands:
            entry.report(f"!{name} is defined twice (letter case is ignored); rename one")
        command = commands[name] = _with_approval(entry, CommandKeys.build(entry, name=name))
        if "\u00a0" in command.run:
            entry["run"].report("holds a no-break space, which a shell reads as text; retype it")
        if error := template_error(command.run, command.args):
            entry["run"].report(error)
    return commands


class SshKeys(Keys, of=SshPolicy):
    """The hosts, and what may run on them."""

    trust = Key(types.literal(SshPolicy, "trust"))
    """How the sender of a request must prove who they are."""
    max_age = Key(types.duration)
    """A request or an approval that is older than this is refused."""
    rooms = Key(formats.rooms)
    """The rooms in which commands may be requested. The default is any room."""
    targets = Key(targets)
    """The hosts."""
    commands = Key(replace(mapping_of(CommandKeys.type()), read=_commands))
    """The allowed commands. Each is typed as `!NAME`."""
    shell = Key(_shell)
    """Allows command lines that are not among `commands`."""


@SshKeys.type
def ssh(field: Field) -> SshPolicy:
    """Read the section, and check that its commands name targets that exist."""
    policy = SshPolicy(**SshKeys.read(field))
    if (policy.commands or policy.shell) and not policy.targets:
        field["targets"].expected("a host for the commands to run on")
    for command in (*field["commands"].entries().values(), field["shell"]):
        if (allowed := command["targets"]) and not allowed.each():
            allowed.report("is empty; list targets or tags, or remove it to allow all")
        for entry in allowed.each():
            target_or_tag(entry, policy)
    return policy


def target_or_tag(field: Field, policy: SshPolicy) -> str:
    """Read a name, and check that a target or a tag has it."""
    name = target_name(field)
    if not policy.hosts(name):
        known = (each for target in policy.targets.values() for each in (target.name, *target.tags))
        fix = suggest(name, dict.fromkeys(known), "add it under ssh.targets", guesser=guesses.host)
        field.report(f"no target or tag is named {field.written}; {fix}")
    return name

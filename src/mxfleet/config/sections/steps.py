"""The keys of a command that has `steps`."""

from dataclasses import fields
from typing import Any

from mxfleet.config.keys import types
from mxfleet.config.keys.declare import Key, Keys
from mxfleet.config.keys.types import list_of
from mxfleet.config.parsing.fields import Field
from mxfleet.core.values.rollout import Rollout, RolloutStep

MAX_STEPS = 50
MAX_TRIES = 1000

target_name = types.nonempty("a target's name or a tag", strip=True)
command_line = types.nonempty("the command line", strip=True)
_batch = types.matching(
    r"[1-9][0-9]{0,5}|(?:[1-9][0-9]?|100) ?%",
    "a number of hosts such as 5, or a share such as 25%",
    "a number or a percentage",
)


class StepKeys(Keys, of=RolloutStep):
    """One step of a rollout. It has `run` or `check`. See [Rollouts](rollouts.md)."""

    run = Key(command_line)
    """The command line. `{host}` is the name of the host that is being worked on."""
    check_ = Key(command_line.later)
    """In place of `run`: a line that changes nothing, so that it may be tried again."""
    undo = Key(command_line)
    """The line that reverses `run` in a rollback."""
    target = Key(target_name)
    """The target on which the step runs. The default is the host that is being worked on."""
    timeout = Key(types.duration)
    """The time limit for one try, and for `undo`. The default is the command's."""
    tries = Key(types.integer(most=MAX_TRIES))
    """How often a `check` is tried before the host fails."""
    every = Key(types.duration)
    """The pause between the tries of a `check`."""


@StepKeys.type
def _step(field: Field) -> RolloutStep:
    if not field.is_mapping:
        field.expected("a step, such as {run: app deploy} or {check: app health}")
        return RolloutStep("")
    values: dict[str, Any] = {"run": ""} | StepKeys.read(field)
    if bool(field["run"]) == bool(field["check"]):
        field.report("needs either `run` or `check`; start each step with a dash of its own")
    elif field["check"]:
        values |= {"run": command_line(field["check"]), "check": True}
        if field["undo"]:
            field["undo"].report("a check changes nothing, so it has no undo; remove this")
    else:
        for key in filter(None, (field["tries"], field["every"])):
            key.report("only a check may be tried again; remove this, or add a `check` step")
    return RolloutStep(**values)


steps = list_of(_step, if_empty="a list of steps")
batches = list_of(_batch.then(lambda size: size.replace(" ", "")), if_empty="a list of batch sizes")


def take_rollout(field: Field, values: dict[str, Any]) -> Rollout | None:
    """Move the rollout's keys out of a command's values."""
    own = {key.name: values.pop(key.name) for key in fields(Rollout) if key.name in values}
    if not field["steps"]:
        for name in own:
            field[name].report("applies only to a command with `steps`; remove it")
        return None
    if len(field["steps"].each()) > MAX_STEPS:
        field["steps"].report(f"has more than {MAX_STEPS} steps; move some into a script")
    return Rollout(**own)

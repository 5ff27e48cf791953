"""The table of chat commands agrees with the wording and with the modules that run them."""

from importlib import import_module

import pytest
from kit.values import agent, message

from mxfleet.core.planning.chat_commands import BUILT_IN_COMMANDS, name_of
from mxfleet.core.text.command_parser import TypedCommand
from mxfleet.core.wording.chat import HELP


@pytest.mark.parametrize("name", BUILT_IN_COMMANDS)
def test_a_command_has_its_help_and_its_module(name):
    plan = BUILT_IN_COMMANDS[name].plan(agent(), message(f"!{name} x"), TypedCommand(name, "x"))
    assert HELP[name]("en") and plan
    if module := name_of(plan[0]):
        assert callable(import_module(f"mxfleet.runtime.commands.{module}").run)

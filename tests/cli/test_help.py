import os
import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from mxfleet.cli.app import app


@pytest.mark.parametrize("name", get_command(app).commands)
def test_every_command_has_help_with_an_example(name):
    result = CliRunner().invoke(app, [name, "--help"])
    example = " ".join(result.output.partition("Example:")[2].split())
    assert (result.exit_code, f"mxfleet {name}" in example) == (0, True)


def test_bash_completes_commands_options_and_agents(configs):
    for name in ("ops", "other", "web"):
        configs.write(f"agents/{name}/config.yaml", "name: A")
    script = """
        eval "$(mxfleet completion bash)"
        tab() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _mxfleet_completion mxfleet; echo ${COMPREPLY[@]}; }
        tab mxfleet rel; tab mxfleet logs --f; tab mxfleet -C "$1" stop o
    """  # noqa: E501
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"  # noqa: PTH120
    command = ["bash", "-c", script, "bash", configs.folder]
    result = subprocess.run(
        command, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert result.stdout.splitlines() == ["reload", "--follow", "ops other"]


@pytest.mark.parametrize("command", ["list", "stats", "logs", "stop", "reload"])
def test_steering_loads_no_heavy_library(configs, command):
    configs.write("agents/ops/config.yaml", "name: A")
    call = [sys.executable, "-X", "importtime", "-m", "mxfleet", "-C", configs.folder, command]
    lines = subprocess.run(call, capture_output=True, text=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "mxfleet.config" in loaded
    assert not loaded & {"aiohttp", "mautrix", "rich", "structlog", "textual", "psycopg"}

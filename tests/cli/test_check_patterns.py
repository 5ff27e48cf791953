from typer.testing import CliRunner

from mxfleet.cli.app import app

CONFIG = """
mask: ['(x+)+y', 'token=\\S+']
rules:
  - when: {not: {regex: '^(a|aa)+$'}}
    do: [{reply: hi}]
"""
PLUGIN = """
import re
from mxfleet import rule

@rule(regex=re.compile(r"^(b+ ?)+$", re.I))
def slow(message): ...
"""


def test_check_warns_of_slow_patterns_and_passes(tmp_path):
    folder = tmp_path / "agents/ops"
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(CONFIG)
    (folder / "plugin.py").write_text(PLUGIN)
    result = CliRunner().invoke(app, ["check", "-C", str(tmp_path)])
    warned = [line for line in result.output.splitlines() if "warning:" in line]
    assert result.exit_code == 0 and len(warned) == 3
    assert all(each in result.output for each in ("(x+)+y", "^(a|aa)+$", "^(b+ ?)+$"))

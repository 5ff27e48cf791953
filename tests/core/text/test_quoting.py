import shlex
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from kit.programs import need
from kit.values import ANA, command

from mxfleet.core.policy.ssh_resolver import resolve
from mxfleet.core.values.command_templates import render, template_error
from mxfleet.core.values.settings import Target
from mxfleet.core.values.ssh_policy import SshPolicy
from mxfleet.core.values.tool_calls import Refuse

AWKWARD = [*"'\"`$\\;|&*?[]{}()<>!^~#%=:, -2a", "%self", "=ls", "self", "ls", "!!", "\uf600"]
VALUES = st.lists(
    st.sampled_from(AWKWARD) | st.characters(exclude_categories=["Cc", "Cs"]), max_size=6
).map("".join)
# A template's words, and what the program must get from each.
WORDS = {
    "{v}": ["@"],
    "--x={v}.log": ["--x=@.log"],
    "{v}{v}": ["@@"],
    "'a b'{v}\"c\"": ["a b@c"],
    "$KNOWN{v}": ["k@"],
    "={v}": ["=@"],
    "%{v}": ["%@"],
    "{v}</dev/null": ["@"],
}


@pytest.mark.parametrize("shell", ["sh", "bash", "dash", "zsh", "fish", "tcsh"])
@settings(max_examples=8, derandomize=True, deadline=None)
@given(values=st.lists(VALUES, min_size=20, max_size=20))
@example(values=[*AWKWARD, "", "a\\", "b; echo no #", "\\!", "\\\\'", "a:=ls", "é😀"])
def test_every_login_shell_reads_each_value_whole(shell, values, tmp_path_factory):
    run = f"{need('printf')} '%s\\n' {' '.join(WORDS)}"
    assert template_error(run, ["v"]) is None
    line = "; ".join(render(command(run=run, args={"v": ".*"}), {"v": each}) for each in values)
    home = tmp_path_factory.getbasetemp()
    env = {"HOME": str(home), "KNOWN": "k", "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    (home / ".local/share/fish/generated_completions").mkdir(parents=True, exist_ok=True)
    ran = subprocess.run([need(shell), "-c", line], capture_output=True, env=env, cwd=home)
    wanted = [word.replace("@", v) for v in values for each in WORDS.values() for word in each]
    assert ran.stdout.decode().split("\n")[:-1] == wanted, ran.stderr


@pytest.mark.parametrize("value", ["nginx", "1 hour", "it's", "a=b,c@d:50%", "", "é", "$(id)"])
def test_an_ordinary_value_gives_the_line_that_a_stored_approval_has(value):
    assert render(command(run="echo {word}"), {"word": value}) == f"echo {shlex.quote(value)}"


@pytest.mark.parametrize(
    ("run", "value", "line"),
    [("ls {x,{word}}", "a,b", "ls {x,'a,b'}"), ("{word} ls", "A=b", "'A=b' ls")],
)
def test_a_plain_value_is_quoted_where_it_would_be_syntax(run, value, line):
    assert render(command(run=run), {"word": value}) == line


def test_a_glob_qualifier_is_no_place_for_a_value():
    assert "zsh" in template_error("ls *({word})", ["word"])


@pytest.mark.parametrize(
    ("run", "unsafe", "safe"),
    [
        (r"tr -d '\' {word}", "fish", "sh"),
        (r'echo "\"" {word}', "tcsh", "sh"),
        ("echo !{word}", "tcsh", "sh"),
        ("echo $list[{word}]", "sh", "fish"),
    ],
)
def test_a_value_is_refused_where_the_shell_might_misread_its_quotes(run, unsafe, safe):
    note = command("note", run, {"word": ".*"})

    def refused(value, shell):
        target = Target("web1", "localhost", "me", shell=shell)
        policy = SshPolicy(targets={"web1": target}, commands={"note": note})
        request = {"target": "web1", "name": "note", "args": {"word": value}}
        verdict = resolve(policy, request, ANA, "en")
        return isinstance(verdict, Refuse) and verdict.why

    assert unsafe in refused("a b", "") and unsafe in refused("a b", unsafe)
    assert not refused("a b", safe) and not refused("plain", "")

import re
import shlex
import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from kit.programs import need
from kit.values import command

from mxfleet.core.values.command_templates import read_values, render, template_error, usage

VALUES = st.text(st.characters(exclude_categories=["Cc", "Cs"]) | st.sampled_from("'\"`$\\;|&*{} "))


@pytest.mark.parametrize(
    "run",
    [
        "echo {word}",
        "journalctl --unit={word} | awk '{print $2}'",
        "awk '{print $2}' /var/log/{word}.log",
        'echo "$(date) $HOME" {word}',
        "echo $(basename {word})",
        "echo ${HOME} it\\'s {word}",
        "cat <<< {word}",
    ],
)
def test_a_bare_placeholder_is_valid(run):
    assert template_error(run, ["word"]) is None


@pytest.mark.parametrize(
    "run",
    [
        "echo '{word}'",
        'echo "a {word}"',
        'echo "\\" {word}"',
        "echo `basename {word}`",
        'echo "$(echo "{word}")"',
        'echo "${X:-"{word}"}"',
        "echo ${word}",
        "echo \\{word}",
        "echo $'\\'' {word}",
        "echo $(( {word} + 1 ))",
        "[[ {word} -gt 1 ]]",
        "echo ${X:-{word}}",
        "cat <<END\n{word}\nEND",
        "true # it's\necho 'a {word} '",
    ],
)
def test_a_placeholder_that_quoting_cannot_protect_is_an_error(run):
    assert "{word}" in template_error(run, ["word"])


@pytest.mark.parametrize("shell", ["sh", "bash"])
@settings(max_examples=60)
@given(first=VALUES, second=VALUES)
def test_a_real_shell_reads_each_value_back_as_it_was(shell, first, second):
    printer = command(run=r"printf '%s\0' {a} --b={b}.log", args={"a": ".*", "b": ".*"})
    line = render(printer, {"a": first, "b": second})
    printed = subprocess.run([need(shell), "-c", line], capture_output=True, check=True).stdout
    assert printed.decode().split("\0")[:-1] == [first, f"--b={second}.log"]


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*"'\"`\\ $#(){}", "$(", "${X:-", "echo ", "\n"]), max_size=6),
    st.data(),
)
def test_no_accepted_template_lets_a_value_run(pieces, data):
    run = "echo " + "".join(pieces) + "{word}" + data.draw(st.sampled_from(["", *"'\"`)}"]))
    assume(not template_error(run, ["word"]))
    for attack in ("$(echo pw''ned >&2)", "'; echo pw''ned >&2; '", '"; echo pw""ned >&2; "'):
        line = render(command(run=run), {"word": attack})
        ran = subprocess.run([need("bash"), "-c", line], capture_output=True, text=True, input="")
        assert "pwned" not in ran.stderr.splitlines()


@given(VALUES, VALUES)
def test_a_rendered_line_reads_back_as_its_values(first, second):
    tail = command(run="tail -n {a} /log/{b}.txt | awk '{print $2}'", args={"a": ".*", "b": ".*"})
    values = {"a": first, "b": second}
    assert read_values(tail, shlex.split(render(tail, values))) == values


def test_a_value_is_never_read_as_a_placeholder():
    pair = command(run="echo {a} {b}", args={"a": ".*", "b": ".*"})
    assert render(pair, {"a": "{b}", "b": "x"}) == "echo '{b}' x"


def test_a_repeated_placeholder_takes_one_value():
    twice = command(run="cp {word} {word}.bak")
    assert read_values(twice, ["cp", "a", "a.bak"]) == {"word": "a"}
    assert read_values(twice, ["cp", "a", "b.bak"]) is None


def test_a_long_word_that_almost_fits_is_given_up_at_once():
    logs = command(run="cat {a}/{b}/{c}/{d}.log", args=dict.fromkeys("abcd", ".*"))
    assert read_values(logs, ["cat", "/" * 3900]) is None  # Or it would outlast the suite.


def test_usage_lists_short_choices_and_names_the_rest():
    logs = command(
        "logs", "x {unit} {lines}", {"unit": ("nginx", "db"), "lines": re.compile(r"\d+")}
    )
    assert usage(logs) == "!logs TARGET nginx|db LINES"

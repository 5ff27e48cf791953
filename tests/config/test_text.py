"""YAML, .env and variables, as people write and save them."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from kit.configs import MATRIX

from mxfleet.config import ConfigError
from mxfleet.config.parsing.document import parse
from mxfleet.config.parsing.variables import expand

CONFIG = 'name: Añejo\ndescription: |\n  one\n  ${TWO}\nllm: {system_prompt_file: "prompt.md"}\n'


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encoding_and_newlines_change_nothing(configs, encoding, newline):
    files = {".env": "TWO=dós\n", "agents/ops/config.yaml": CONFIG, "agents/ops/prompt.md": "Hi\n"}
    for name, text in files.items():
        configs.write(name, text.replace("\n", newline).encode(encoding))
    agent = configs.agent()
    assert (agent.name, agent.description) == ("Añejo", "one\ndós")


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("export A=b", "b"),
        ("A = b  ", "b"),
        ('A="b c" # why', "b c"),
        ("A='${B}'", "${B}"),
        ("A=b#c=$d", "b#c=$d"),
        ("A=\nA=b", "b"),
    ],
)
def test_env_lines(configs, line, value):
    configs.write(".env", f"B=other\n{line}\n")
    assert configs.agent("name: ${A}").name == value


@pytest.mark.parametrize("line", ['A="hunter22', "hunter22", "A: hunter22", "B=x", "A=“hunter22”"])
def test_a_broken_env_line_is_named_and_not_quoted(configs, line):
    configs.write(".env", f"B=1\n\n{line}\n")
    with pytest.raises(ConfigError, match=r"^\.env:3: ") as raised:
        configs.load("name: x")
    assert "hunter22" not in str(raised.value)


def test_the_environment_wins(configs):
    configs.write(".env", "A=file\n")
    assert configs.agent("name: ${A}", A="real").name == "real"


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("${A}-${A}", "a-a"),
        ("${NONE:-x y}", "x y"),
        ("${EMPTY:-x}", "x"),
        ("${A:-x}", "a"),
        ("$${A} $A $1 $$", "${A} $A $1 $$"),
        ("${NESTED}", "${A}"),
        ("${YAML}", "x\nenabled: false"),
    ],
)
def test_variables(configs, written, text):
    variables = {"A": "a", "EMPTY": "", "NESTED": "${A}", "YAML": "x\nenabled: false"}
    assert configs.agent(f"name: {written}", **variables).name == text


@given(st.text("${}:-Aa \n"), st.text())
def test_escaped_text_and_a_variables_value_are_kept(text, value):
    assert expand(text.replace("${", "$${"), {"A": "x"}).text == text
    assert expand("${A}", {"A": value}).text == value


@pytest.mark.parametrize("text", ["22:22", "off", "no", "0755", "1.10", "1e3", "2024-01-01", "="])
def test_what_yaml_would_convert_stays_text(configs, text):
    matrix = MATRIX.replace("access_token: syt_token", f"password: {text}")
    agent = configs.agent(f"{matrix}rules: [{{when: {{always: yes}}, do: [{{reply: {text}}}]}}]")
    assert agent.matrix.password == agent.rules[0].do[0].text == text


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1.5s", 1.5), ("5m", 300), ("2 h", 7200), ("7d", 604800)]
)
def test_durations(configs, text, seconds):
    assert configs.agent(f"retention: {text}").retention == seconds


def test_numbers_and_flags_from_variables(configs):
    config = "enabled: ${ON}\nlimits:\n  messages_per_minute: ${N}\nretention: ${KEEP:-}"
    agent = configs.agent(config, ON="Off", N=" 1_000 ")
    assert (agent.enabled, agent.messages_per_minute, agent.retention) == (False, 1000, None)


def test_anchors_and_merge_keys(configs):
    config = """
        llm:
          primary: &local {provider: ollama, model: big}
          fallback: {<<: *local, model: small}
    """
    models = configs.agent(config).llm.models
    assert [(each.provider, each.model) for each in models] == [
        ("ollama", "big"),
        ("ollama", "small"),
    ]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000))
HOSTILE = {
    "aliases": (BOMB, "more than 50,000 values"),
    "long aliases": (f"a: &a {'x' * 500_000}\nb: [{'*a,' * 9000}]", "more than 50,000 values"),
    "nesting": ("a: " + "[" * 100_000, "nested more than"),
    "nesting by alias": (TOWER, "nested more than"),
    "a circle": ("a: &a [*a]", "alias"),
    "size": ("#" * 2_000_000, "larger than 1 MiB"),
    "variables": ("name: " + "${BIG}" * 9000, "grows past 1 MiB"),
    "code": ("name: !!python/object/apply:os.getpid []", "tag"),
    "bytes": (b"name: x\ndescription: caf\xe9", ":2: is not UTF-8"),
    "control": ("name: x\ndescription: \x1b[31m", ":2: holds a control character"),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_hostile_files_are_refused(configs, kind):
    config, said = HOSTILE[kind]
    [problem] = configs.problems(config, BIG="x" * 100_000)
    assert said in problem


@given(st.text(" \n\t-:[]{},#&*!|>'\"?%@<a1\\\x85\u2028"))
def test_any_text_gives_a_tree_or_a_problem(text):
    try:
        assert parse(text, "f", []).file == "f"
    except ConfigError as error:
        assert str(error).isprintable()


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_quoted_text_is_read_as_written(text):
    for written in (yaml.safe_dump({"a": text}, default_style='"'), json.dumps({"a": "x"})):
        problems = []
        assert parse(written, "f", problems).value["a"].value == yaml.safe_load(written)["a"]
        assert not problems

import re
from types import SimpleNamespace

import pytest
from kit.values import ANA, command
from markdown_it import MarkdownIt

from mxfleet.core.policy import ssh_resolver
from mxfleet.core.text import command_parser
from mxfleet.core.values import rules
from mxfleet.core.values.settings import Target
from mxfleet.core.values.ssh_policy import SSH, SshPolicy
from mxfleet.core.values.tool_calls import Refuse, ToolCall
from mxfleet.matrix.incoming.mentions import read_mentions

POLICY = SshPolicy(
    targets={"web1": Target("web1", "localhost", "me")},
    commands={
        "note": command("note", "note {word}", {"word": ".*"}),
        "pair": command("pair", "pair {a} {b}", {"a": ".*", "b": ".*"}),
    },
    shell=command("", "", {}),
)


def outcome(body, formatted):
    content = {"body": body} | ({"formatted_body": MarkdownIt().render(body)} if formatted else {})
    call = ssh_resolver.typed(command_parser.read_command(read_mentions(content, str, ()).text))
    verdict = ssh_resolver.resolve(POLICY, call.arguments, ANA, "en")
    return f"refused: {verdict.why}" if isinstance(verdict, Refuse) else verdict.job.line


@pytest.mark.parametrize("formatted", [True, False])
@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("!ssh web1 `df -h > a`", "df -h > a"),
        ("!ssh `web1` `df -h`", "df -h"),
        ("!ssh `web1 df -h`", "df -h"),
        ("`!ssh web1 df -h`", "df -h"),
        ("```\n!ssh web1 df -h\n```", "df -h"),
        ("!ssh web1 ```df -h```", "df -h"),
        ("!ssh web1\n```bash\ndf -h\n```", "df -h"),
        ("!ssh web1\n~~~\ndf -h\n~~~", "df -h"),
        ("!ssh web1 `` kill `cat pid` ``", "kill `cat pid`"),
        ("!ssh web1 note `x`", "note x"),
        ("!note web1 `1 hour`", "note '1 hour'"),
        ("!pair web1 `a b` `c`", "pair 'a b' c"),
        ("!pair web1 `a b`", "pair a b"),
    ],
)
def test_code_means_its_content(body, line, formatted):
    assert outcome(body, formatted) == line


def test_backticks_are_real_only_where_the_reader_sees_them():
    assert outcome("!ssh web1 kill `cat pid`", False) == "kill `cat pid`"
    assert outcome("!ssh web1 kill `cat pid`", True) == "kill cat pid"
    assert outcome("!note web1 '`id`'", False) == "note '`id`'"


@pytest.mark.parametrize("line", ["`a` && `b`", "`echo a` b", "sudo `echo a`", "a; `b`", "`a"])
def test_backticks_that_would_run_output_are_refused(line):
    assert outcome(f"!ssh web1 {line}", False).startswith("refused: I cannot tell")


@pytest.mark.parametrize("formatted", [True, False])
def test_a_fence_of_several_lines_is_refused(formatted):
    assert "one line" in outcome("!ssh web1\n```\ncd /tmp\nls\n```", formatted)


@pytest.mark.parametrize(
    "before", ["sudo -u app", "timeout 5s", "nice -n 5", "if a; then", "while a; do", "{", "eval"]
)
def test_backticks_after_a_keyword_or_a_wrapper_are_refused(before):
    assert outcome(f"!ssh web1 {before} `echo a`", False).startswith("refused: I cannot tell")


@pytest.mark.parametrize(
    ("body", "template", "line"),
    [
        ("!log `web1` `1 hour`", "{what}", "note '1 hour'"),
        ("log `web1` `nginx`", "{what}.service", "note nginx.service"),
        ("log web1 since `1 hour` ago", "{what}", "note 'since 1 hour ago'"),
        ("log web1 `` a `b` ``", "{what}", "note 'a `b`'"),
        ("log web1 x", "`{what}`", "note '`x`'"),
    ],
)
def test_a_rule_passes_on_the_content_of_code(body, template, line):
    call = ToolCall(SSH, {"name": "note", "target": "{host}", "args": {"word": template}})
    rule = rules.Rule(rules.When(regex=re.compile(r"log (?P<host>\S+) (?P<what>.+)")), (call,))
    text = read_mentions({"body": body}, str, ()).text
    message = SimpleNamespace(text=text, sender=SimpleNamespace(user=ANA), direct=False)
    [(_, [filled])] = rules.matching((rule,), message, False)
    assert ssh_resolver.resolve(POLICY, filled.arguments, ANA, "en").job.line == line

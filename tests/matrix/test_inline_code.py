import pytest
from kit.values import ANA, command
from markdown_it import MarkdownIt

from mxfleet.core import ssh, words
from mxfleet.core.commands import SshPolicy
from mxfleet.core.settings import Target
from mxfleet.matrix.mentions import read_mentions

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
    call = ssh.typed(words.read_command(read_mentions(content, str, ()).text))
    verdict = ssh.resolve(POLICY, call.arguments, ANA, "en")
    return f"refused: {verdict.why}" if isinstance(verdict, ssh.Refuse) else verdict.job.line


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

"""From a request to a job: lists and globs, local targets, defaults, steps and fetches."""

import posixpath
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit.values import ANA, TARGETS, command, policy

from mxfleet.core.policy import ssh_resolver
from mxfleet.core.text.command_parser import read_command
from mxfleet.core.values.command_templates import fill_step
from mxfleet.core.values.rollout import Rollout, RolloutStep
from mxfleet.core.values.settings import Target
from mxfleet.core.values.tool_calls import Refuse

HERE = Target("here", "", "", local=True, tags=("kube",))
STEPS = Rollout((RolloutStep("drain {host}", target="DB1"), RolloutStep("push {version}")))
DEPLOY = command("deploy", "", {"version": ".+"}, rollout=STEPS)
GET = command("get", "", {"file": ".+"}, fetch="/var/log/app/{file}")


def resolve(text, ssh=None):
    call = ssh_resolver.typed(read_command(text))
    return ssh_resolver.resolve(ssh or policy(), call.arguments, ANA, "en")


def hosts(text, ssh=None):
    resolved = resolve(text, ssh)
    return None if isinstance(resolved, Refuse) else [host.name for host in resolved.job.hosts]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("db1,web2", ["db1", "web2"]),
        ("db1, Web2", ["db1", "web2"]),
        ("`db1`,`web2`", ["db1", "web2"]),
        ("web2,web", ["web2", "web1"]),
        ("WEB*", ["web1", "web2"]),
        ("`*1`", ["web1", "db1"]),
        ("web[2-9],db?", ["web2", "db1"]),
        ("web1,nothing*", None),
        ("web1,web9", None),
        (",", None),
        ("[", None),
        ("*," * 200 + "?" * 300, None),
    ],
)
def test_lists_and_globs(typed, expected):
    assert hosts(f"!note {typed} x") == expected


def test_every_match_must_be_among_the_commands_targets():
    assert "db1" in resolve("!note *1 x", policy(command(targets=("web",)))).why


def test_the_part_of_a_list_that_is_wrong_is_named():
    assert "`wbe2`" in resolve("!note web1,wbe2 x").why


@pytest.mark.parametrize(
    ("listed", "others", "imports", "allowed"),
    [
        ((), TARGETS, False, False),
        (("*",), TARGETS, False, False),
        (("here",), TARGETS, False, True),
        (("kube",), TARGETS, False, True),
        ((), {}, False, True),
        ((), {}, True, False),
    ],
)
def test_a_command_must_name_a_local_target(listed, others, imports, allowed):
    ssh = policy(command(targets=listed), targets={**others, "here": HERE}, imports_hosts=imports)
    assert bool(hosts("!note here x", ssh)) == allowed


@pytest.mark.parametrize(
    ("listed", "allowed"), [((), False), (("kube",), False), (("here",), True)]
)
def test_the_shell_must_always_name_a_local_target(listed, allowed):
    ssh = policy(targets={"here": HERE}, shell=command("", "", targets=listed))
    assert bool(hosts("!ssh here env", ssh)) == allowed


def test_a_local_targets_environment_is_part_of_what_is_approved():
    def address(value):
        target = Target("here", "", "", local=True, env=(("KUBECONFIG", value),))
        return resolve("!note here x", policy(targets={"here": target})).job.hosts[0].address

    assert address("staging") != address("prod")


@pytest.mark.parametrize(
    ("words", "line"),
    [("app", "logs 50 app -1h"), ("9 app", "logs 9 app -1h"), ("9 app now", "logs 9 app now")],
)
def test_arguments_that_are_left_out_get_their_defaults(words, line):
    args = {"lines": r"\d+", "unit": r"\w+", "since": ".+"}
    logs = command(
        "logs", "logs {lines} {unit} {since}", args, defaults={"lines": "50", "since": "-1h"}
    )
    assert resolve(f"!logs web1 {words}", policy(logs)).job.line == line
    assert "[LINES] UNIT [SINCE]" in resolve("!logs web1", policy(logs)).why


@pytest.mark.parametrize("text", ["!deploy web v2", "!ssh web deploy v2", "!ssh web !deploy v2"])
def test_a_rollout_is_asked_for_by_name(text):
    job = resolve(text, policy(DEPLOY)).job
    assert (job.line, job.arguments) == ("deploy v2", {"version": "v2"})
    assert job.rollout.steps[0].target == job.step_hosts[0].name == "db1"


@given(st.text(st.characters(categories=["L", "N", "P", "S"], max_codepoint=126), min_size=1))
def test_a_value_stays_one_word_of_a_step(value):
    value += "{host}"
    line = fill_step('push "to {host}" {version} ${host}', {"version": value}, "web1")
    assert shlex.split(line) == ["push", "to web1", value, "${host}"]


@given(st.lists(st.sampled_from(["..", ".", "/", "a", "~"]), min_size=1).map("".join))
def test_a_fetch_stays_in_its_folder(name):
    resolved = resolve(f"!get web1 {name}", policy(GET))
    if not isinstance(resolved, Refuse):
        assert resolved.job.fetch_from == "/var/log/app"
        assert f"{posixpath.normpath(resolved.job.line)}/".startswith("/var/log/app/")


def test_a_fetch_is_a_path_without_quotes_on_one_host():
    assert resolve("!get web1 'a b..c'", policy(GET)).job.line == "/var/log/app/a b..c"
    assert "one host" in resolve("!get web a", policy(GET)).why

"""The keys of commands with steps, fetches and argument defaults."""

import pytest
from kit.configs import MATRIX, TARGET

from mxfleet.core.values.rollout import Rollout, RolloutStep


def config(command, more=""):
    web = TARGET.replace("{", "{tags: [web], ", 1)
    return (
        f"{MATRIX}ssh:\n  targets: {{web1: {web}, lb1: {TARGET}}}\n"
        f'  commands:\n    go: {{users: ["@a:example.org"], {command}}}\n{more}'
    )


def test_steps(configs):
    steps = """[{run: 'lb "drain {host}"', undo: back, target: lb1},
        {run: "push {v}", timeout: 5m}, {check: ok, tries: 3, every: 2s}]"""
    keys = f"args: {{v: .+}}, batches: [1, 25 %], max_failures: 2, rollback: all, steps: {steps}"
    assert configs.agent(config(keys)).ssh.commands["go"].rollout == Rollout(
        (
            RolloutStep('lb "drain {host}"', "back", target="lb1"),
            RolloutStep("push {v}", timeout=300),
            RolloutStep("ok", check=True, tries=3, every=2),
        ),
        ("1", "25%"),
        2,
        "all",
    )


def test_a_rule_may_leave_out_an_argument_with_a_default(configs):
    keys = 'run: "tail -n {n}", args: {n: {match: "[0-9]+", default: 50}}'
    rule = "rules: [{when: {command: t}, do: [{ssh: {command: go, target: 'web*'}}]}]"
    agent = configs.agent(config(keys, rule))
    assert agent.ssh.commands["go"].defaults == {"n": "50"}
    assert agent.rules[0].do[0].arguments == {"name": "go", "target": "web*", "args": {}}


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ("help: nothing", "the command line"),
        ("run: a, steps: [{run: b}]", "keep one of the two"),
        ("run: a, fetch: /a", "keep one of the two"),
        ("run: a, batches: [2]", "only to a command with `steps`"),
        ("run: a, args: {v: .+}", "{v} is declared in args but not used"),
        ("steps: []", "a list of steps"),
        ("steps: null", "a list of steps"),
        ("steps: [deploy]", "a step, such as"),
        ("steps: [{run: a, check: b}]", "either `run` or `check`"),
        ("steps: [{undo: a}]", "either `run` or `check`"),
        ("steps: [{check: a, undo: b}]", "has no undo"),
        ("steps: [{run: a, tries: 3}]", "only a check may be tried again"),
        ("steps: [{run: a, target: web}]", "not a tag"),
        ("steps: [{run: a, target: lb9}]", "no target or tag is named"),
        ("steps: [{run: a}], args: {v: .+}", "{v} is declared in args but not used"),
        ("steps: [{run: 'a {host}'}], args: {host: .+}", "rename this argument"),
        ("steps: [{run: a, undo: 'b \"{v}\"'}], args: {v: .+}", "inside quotes"),
        ("steps: [{run: a}], batches: [0]", "a share such as 25%"),
        ("steps: [{run: a}], batches: [101%]", "a share such as 25%"),
        (f"steps: [{'{run: a},' * 51}]", "more than 50 steps"),
        ("fetch: 'logs/{v}', args: {v: .+}", "starts with / or ~/"),
        ("run: 'a {v}', args: {v: {default: x}}", "`match` or `choices`"),
        ("run: 'a {v}', args: {v: {match: '[0-9]', default: x}}", "does not match"),
        ("run: 'a {v}', args: {v: {choices: [a, b], default: x}}", "not one of"),
    ],
)
def test_a_mistake_is_named(configs, keys, error):
    (problem,) = configs.problems(config(keys))
    assert error in problem

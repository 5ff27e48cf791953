"""The core values that a valid config gives."""

import re

import pytest
from kit.configs import HOST_KEY, MATRIX, TARGET

from mxfleet.core.values.actions import Consult, React, Reply
from mxfleet.core.values.agent import Agent, Allowance, LlmPolicy, Schedule, Webhook
from mxfleet.core.values.people import People
from mxfleet.core.values.rules import Rule, When
from mxfleet.core.values.settings import MatrixAccount, McpServer, ModelSettings, Price, Target
from mxfleet.core.values.ssh_policy import SSH, Command
from mxfleet.core.values.tool_calls import Approval, Grant, ToolCall

ANA, BO = "@ana:example.org", "@bo:example.org"


@pytest.fixture(autouse=True)
def oncall(configs):
    configs.write("fleet.yaml", f"groups: {{oncall: ['{ANA}', '{BO}']}}")


def test_nothing_is_required(configs):
    assert configs.agent("{}") == Agent("ops", name="ops")


def test_matrix(configs):
    agent = configs.agent("""
        matrix:
          homeserver: https://example.org/
          user_id: "@ops:example.org:8448"
          access_token: ${TOKEN:-}
          password: " two words "
          encryption: {recovery_key: EsTc abcd, pickle_key: "${NONE:-}", signed_devices_only: yes}
        access: {users: [oncall, "@*:example.org", "@ana:example.org"], rooms: ["!opaque"]}
    """)
    assert agent.matrix == MatrixAccount(
        "https://example.org",
        "@ops:example.org:8448",
        "",
        " two words ",
        True,
        "EsTc abcd",
        "",
        True,
    )
    assert agent.access.users == People((ANA, BO, "@*:example.org"))
    assert agent.access.rooms == ("!opaque",)


def test_models(configs):
    configs.write("agents/ops/prompt.md", "Keep ${THIS}.\n")
    agent = configs.agent("""
        llm:
          primary: {provider: Anthropic, model: 4.10, api_key: k, price: {input: 3, output: .5}}
          fallback:
            provider: openai
            model: m
            base_url: http://localhost:8000/v1/
            options: {temperature: 0.70, stop: ["1", off], store: false}
          system_prompt_file: prompt.md
          deadline: 2m
          budget: {tokens_per_day: 9, per_person: {usd_per_day: 0.5}}
    """)
    options = {"temperature": 0.7, "stop": ["1", "off"], "store": False}
    models = (
        ModelSettings("anthropic", "4.10", "k", price=Price(3, 0.5)),
        ModelSettings("openai", "m", base_url="http://localhost:8000/v1", options=options),
    )
    assert agent.llm == LlmPolicy(models, "Keep ${THIS}.", 5, 120, Allowance(9), Allowance(usd=0.5))


def test_tools_and_mcp(configs):
    beside = configs.write("agents/ops/books/a.md", "a").parent.parent
    agent = configs.agent("""
        tools:
          current_time:
          read_file: {paths: [books], users: []}
          http_post: {domains: ["*.Example.org", "::1"], users: [oncall], approval: second_person}
        mcp:
          db: {command: [serve, --port, 0755], env: {DEBUG: no}, approval: confirm}
    """)
    clock, files, post = agent.tools
    assert (clock.name, clock.grant) == ("current_time", Grant())
    assert (files.paths, files.grant) == ((beside / "books",), Grant(People()))
    assert post.domains == ("*.example.org", "::1")
    assert post.grant == Grant(People((ANA, BO)), Approval(1, (ANA, BO)))
    command, confirm = ("serve", "--port", "0755"), Grant(approval=Approval())
    assert agent.mcp == (McpServer("db", "", "", command, {"DEBUG": "no"}, beside, confirm),)


def test_ssh(configs):
    key = configs.write("key", "private")
    ssh = configs.agent(f"""
        ssh:
          targets:
            gate: {TARGET}
            web1:
              {{host: 10.0.0.1, port: 2222, user: u, key_file: ../../key, jump: gate, tags: web,
               host_key: ["10.0.0.1 {HOST_KEY}", "{HOST_KEY} root@web1"]}}
          commands:
            "!Set":
              run: set {{state}} {{n}} | awk '{{print $2}}' $${{HOME}}
              args: {{state: [on, off], n: '\\d+'}}
              targets: [web]
              users: [oncall, schedule, "webhook:alerts"]
              approval: {{count: 2, expires: 1m}}
          shell: {{users: [terminal], approval: confirm}}
    """).ssh
    assert ssh.targets["web1"] == Target(
        "web1", "10.0.0.1", "u", 2222, key, host_keys=(HOST_KEY,) * 2, jump="gate", tags=("web",)
    )
    assert ssh.commands == {
        "set": Command(
            "set",
            "set {state} {n} | awk '{print $2}' ${HOME}",
            People((ANA, BO, "schedule", "webhook:alerts")),
            {"state": ("on", "off"), "n": re.compile(r"\d+")},
            ("web",),
            Approval(2, (ANA, BO), 60),
        )
    }
    assert ssh.shell == Command("", "", People(("terminal",)), approval=Approval())


def test_ssh_may_hold_only_trust(configs):
    assert configs.agent("ssh: {trust: any}").ssh.trust == "any"


def test_rules(configs):
    agent = configs.agent(f"""
        tools: {{current_time: , http_post: {{domains: [a.org]}}}}
        mcp: {{db: {{url: "https://a.org/mcp"}}}}
        ssh:
          targets: {{web1: {TARGET}}}
          commands: {{tail: {{run: "tail -n {{n}}", args: {{n: '\\d+'}}, users: [oncall]}}}}
        rules:
          - when: {{command: "!Go", any: [{{direct: yes}}, {{sender: oncall}}], not: {{prefix: x}}}}
            stop: true
            do:
              - react: 👍
              - ssh: {{command: Tail, target: "{{args}}", args: {{n: 010}}}}
              - tool: current_time
              - tool: {{name: http_post, args: {{url: "https://a.org", body: 1.10}}}}
              - tool: {{name: db_query, args: {{limit: 5, id: "5"}}}}
              - llm:
    """)
    either = (When(direct=True), When(sender=People((ANA, BO))))
    actions = (
        React("👍"),
        ToolCall(SSH, {"name": "tail", "target": "{args}", "args": {"n": "010"}}),
        ToolCall("current_time"),
        ToolCall("http_post", {"url": "https://a.org", "body": "1.10"}),
        ToolCall("db_query", {"limit": 5, "id": "5"}),
        Consult("{text}"),
    )
    assert agent.rules == (Rule(When("go", any=either, not_=When(prefix="x")), actions, stop=True),)


def test_always_false_is_the_negation_of_always(configs):
    rules = "rules: [{when: {always: no}, do: {reply: a}}, {when: {always: yes}, do: {reply: a}}]"
    never, always = configs.agent(rules).rules
    assert always.when == never.when.not_ == When()


def test_schedules_webhooks_and_the_rest(configs):
    agent = configs.agent(f"""{MATRIX}
schedules: [{{cron: "0  9 * * MON-FRI", room: "#a:b.org", do: [{{reply: Hi}}]}}]
webhooks: {{ci: {{kind: json, token: t, room: "!r", text: "{{a.b}}", do: [{{llm: "Why?"}}]}}}}
audit: {{room: "#audit:b.org"}}
mask: ['ghp_\\w+']
""")
    assert agent.schedules == (Schedule("0 9 * * MON-FRI", "UTC", "#a:b.org", (Reply("Hi"),)),)
    assert agent.webhooks == (Webhook("ci", "json", ("t",), "!r", "{a.b}", (Consult("Why?"),)),)
    assert (agent.audit_room, agent.mask_patterns) == ("#audit:b.org", (r"ghp_\w+",))

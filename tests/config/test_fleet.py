"""fleet.yaml, and what is known of a fleet as a whole."""

import pytest
from kit.configs import MATRIX

from mxfleet.config import ConfigError, load_fleet


def test_a_broken_agent_leaves_the_others_valid(configs):
    configs.write("agents/bad/config.yaml", "matrix: [unclosed\n")
    configs.write("agents/short/config.yml", "name: a")
    configs.write("agents/two words/config.yaml", "name: a")
    configs.write("agents/notes/README.md", "no agent")
    fleet = configs.load(MATRIX)
    assert (set(fleet.agents), set(fleet.broken)) == ({"ops"}, {"bad", "short", "two words"})
    assert fleet.data == configs.folder / "data" and fleet.listen is None


@pytest.mark.parametrize("rest", ["name: ${UNSET}", "ruels: []", "name: [unclosed"])
def test_a_disabled_agents_problems_are_ignored(configs, rest):
    fleet = configs.load(f"enabled: off\n{MATRIX}{rest}")
    assert (fleet.disabled, fleet.broken, fleet.agents) == ({"ops"}, {}, {})
    assert fleet.user_ids == {"ops": "@ops:example.org"} and "syt_token" in fleet.secrets


def test_turning_encryption_off_does_not_disable_a_broken_agent(configs):
    assert configs.load("matrix:\n  encryption:\n    enabled: false\nname: [").broken


def test_two_enabled_agents_cannot_share_an_account(configs):
    configs.write("agents/twin/config.yaml", MATRIX)
    assert "is the account of twin too" in configs.problems(MATRIX)[0]
    configs.write("agents/twin/config.yaml", MATRIX + "enabled: false")
    assert set(configs.load().agents) == {"ops", "twin"}


def test_defaults_merge_under_an_agent(configs):
    configs.write("prompt.md", "Shared")
    configs.write("agents/other/config.yaml", "name: Other")
    configs.write(
        "fleet.yaml",
        """
        defaults:
          language: es
          matrix: {homeserver: "https://shared.org"}
          access: {users: ["@a:b.org"], bots: ["@bot:b.org"]}
          llm: {system_prompt_file: prompt.md, primary: {provider: openai, model: a, api_key: k}}
          tools: {ask_agent: {agents: [ops, other]}}
        """,
    )
    agent = configs.agent("""
        matrix: {user_id: "@ops:b.org", password: p}
        access: {users: ["@c:b.org"]}
        llm: {primary: {model: b}}
    """)
    assert (agent.language, agent.matrix.homeserver) == ("es", "https://shared.org")
    assert (agent.access.users.names, agent.access.bots.names) == (("@c:b.org",), ("@bot:b.org",))
    model = agent.llm.models[0]
    assert (agent.llm.system_prompt, model.model, model.api_key) == ("Shared", "b", "k")
    assert agent.tools[0].agents == ("other",)
    other_provider = configs.agent("llm: {primary: {provider: ollama, model: c}}")
    assert other_provider.llm.models[0].api_key == "" and other_provider.matrix is None


def test_a_problem_names_the_file_that_holds_it(configs):
    configs.write("fleet.yaml", "groups: {a: ['${WHO}']}\ndefaults:\n  language: fr")
    first, second = configs.problems("access: {users: [a]}")
    assert first.startswith("fleet.yaml:1: groups.a[1]: no variable is named WHO")
    assert second.startswith("fleet.yaml:3: language: ")
    assert configs.agent("language: en").language == "en"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("group: {}", "did you mean groups?"),
        ("defaults: {ruels: []}", "defaults.ruels"),
        ("database: postgresql://me:hunter22@db/x", "needs MXFLEET_SECRET"),
        ("database: postgresql://me:a@hunter22@db/x", "write @ as %40"),
        ("database: postgresql://me:hunter22/a@db/x", "/ as %2F"),
        ("database: mysql://me:hunter22@db/x", "a URL such as postgresql://"),
        ("http: {listen: 8750}", "an address and a port"),
        ("http: {listen: 'a:99999'}", "an address and a port"),
        ("groups: {a: [ana]}", "groups.a[1]"),
        ("groups: {a: [a]}", "cannot hold a group"),
        ("groups: {terminal: []}", "rename the group"),
        ("groups: [", "not valid YAML"),
    ],
)
def test_a_broken_fleet_file_stops_everything(configs, text, said):
    configs.write("fleet.yaml", text)
    with pytest.raises(ConfigError) as raised:
        configs.load("name: a")
    [problem] = raised.value.problems
    assert problem.file == "fleet.yaml" and said in str(problem) and "hunter22" not in str(problem)


def test_the_database_and_its_passwords_are_secrets(configs):
    url = "postgresql://me:p%40ss@db/x?sslpassword=second"
    configs.write("fleet.yaml", "database: ${DATABASE_URL}")
    configs.write(".env", f"DATABASE_URL={url}\nMXFLEET_SECRET=the-secret\n")
    fleet = configs.load()
    assert (fleet.postgres.url, fleet.postgres.secret) == (url, "the-secret")
    assert fleet.secrets >= {url, "p%40ss", "p@ss", "second", "the-secret"}
    assert "p%40ss" not in repr(fleet) and "the-secret" not in repr(fleet)


def test_listen_and_an_empty_database(configs):
    configs.write("fleet.yaml", "database: ${DATABASE_URL:-}\nhttp: {listen: '[::1]:8750'}")
    assert configs.load().listen == ("::1", 8750)


@pytest.mark.parametrize("name", ["missing", ""])
def test_a_folder_that_is_not_a_fleet(tmp_path, name):
    with pytest.raises(ConfigError, match="mxfleet init"):
        load_fleet(tmp_path / name, {})


SECRETS = """
matrix:
  user_id: "@ops:example.org"
  access_token: ${A}
  password: s-password
  encryption: {recovery_key: s-recovery, pickle_key: s-pickle}
llm: {fallback: [{api_key: s-api, model: plain, max_output_tokens: 100000}]}
mcp:
  a: {env: {GITHUB_TOKEN: s-env, LOG_LEVEL: verbose, DB: "postgres://me:s-url@db"}, token: s-mcp}
ssh:
  targets: {a: {passphrase: s-phrase, key_file: ../../key, host_key: public}}
webhooks: {a: {token: s-hook}}
"""


@pytest.mark.parametrize("ending", ["", "name: [unclosed"])
def test_a_broken_agents_secrets_and_files_are_known(configs, ending):
    fleet = configs.load(SECRETS + ending, A="s-token")
    names = [
        "token",
        "password",
        "recovery",
        "pickle",
        "api",
        "env",
        "url",
        "mcp",
        "phrase",
        "hook",
    ]
    assert fleet.secrets == {f"s-{name}" for name in names}
    assert fleet.user_ids == {"ops": "@ops:example.org"} and "s-token" not in repr(fleet)
    private = {str(path.relative_to(fleet.folder)) for path in fleet.private}
    own = {"agents/ops/config.yaml", "agents/ops/plugin.py"}
    assert private == {".env", "data", "fleet.yaml", "key", *own}

"""Defaults under SSH targets, and local targets."""

import pytest
from kit.configs import HOST_KEY, TARGET

LOGIN = "user: deploy, key_file: key, known_hosts: known_hosts"


@pytest.fixture(autouse=True)
def files(configs):
    for name in ("key", "key.pub", "other", "known_hosts"):
        configs.write(f"agents/ops/{name}", "")


def config(targets, defaults=LOGIN):
    return f"ssh:\n  defaults: {{{defaults}}}\n  targets: {{{targets}}}"


def test_a_target_s_own_value_wins_and_tags_add_up(configs):
    targets = "a: {host: a}, b: {host: b, user: root, port: 22, tags: [web, eu]}"
    a, b = configs.agent(config(targets, f"{LOGIN}, port: 2222, tags: eu")).ssh.targets.values()
    assert (a.user, a.port, a.tags, a.key_file.name) == ("deploy", 2222, ("eu",), "key")
    assert (b.user, b.port, b.tags) == ("root", 22, ("web", "eu"))


def test_a_target_s_own_host_keys_are_the_only_ones_trusted(configs):
    targets = f"a: {{host: a, host_key: {HOST_KEY}}}, b: {{host: b, host_key: '${{NONE:-}}'}}"
    a, b = configs.agent(config(targets)).ssh.targets.values()
    assert (a.host_keys, a.known_hosts) == ((HOST_KEY,), None)
    assert (b.host_keys, b.known_hosts.name) == ((), "known_hosts")
    defaults = f"user: u, agent: true, host_key: {HOST_KEY}"
    agent = configs.agent(config("a: {host: a, known_hosts: known_hosts}", defaults))
    assert agent.ssh.targets["a"].host_keys == ()


def test_the_default_passphrase_and_certificate_stay_with_the_default_key(configs):
    defaults = f"{LOGIN}, passphrase: open sesame, certificate_file: other"
    targets = "a: {host: a, key_file: ./key}, b: {host: b, key_file: other}"
    a, b = configs.agent(config(targets, defaults)).ssh.targets.values()
    assert (a.passphrase, a.certificate_file.name) == ("open sesame", "other")
    assert (b.passphrase, b.certificate_file) == ("", None)


def test_the_default_jump_host_is_not_reached_through_itself(configs):
    targets = "a: {host: a}, b: {host: b, jump: ''}, in: {host: i, jump: out}, out: {host: o}"
    found = configs.agent(config(targets, f"{LOGIN}, jump: in")).ssh.targets
    assert [each.jump for each in found.values()] == ["in", "", "out", ""]


@pytest.mark.parametrize(
    "bad",
    [
        *("port: 0", "user: 'a b'", "key_file: gone", "key_file: key.pub", "host_key: x"),
        *("jump: gone", "jump: here", "tags: [A]", "usr: x", "local: true", "shell: cmd"),
    ],
)
def test_a_bad_default_is_reported_once_on_its_own_line(configs, bad):
    targets = "a: {host: a}, b: {host: b}, here: {local: true}"
    [problem] = configs.problems(config(targets, f"<<: {{{LOGIN}}}, {bad}"))
    assert f"config.yaml:2: ssh.defaults.{bad.split(':')[0]}" in problem


def test_the_default_files_and_passphrase_are_protected(configs):
    fleet = configs.load(config("a: {host: a}", f"{LOGIN}, passphrase: open sesame"))
    assert {"key", "known_hosts"} <= {path.name for path in fleet.private}
    assert "open sesame" in fleet.secrets


def test_a_local_target_takes_no_defaults_and_its_secrets_are_masked(configs):
    env = "{PATH: /bin, VAULT_TOKEN: '${A}', HEADER: 'Bearer ${API_TOKEN}', EMPTY: ''}"
    text = config(f"here: {{local: true, tags: k8s, env: {env}}}", f"{LOGIN}, tags: all")
    fleet = configs.load(text, A="first", API_TOKEN="second")
    here = fleet.agents["ops"].ssh.targets["here"]
    assert (here.local, here.tags, here.key_file, here.known_hosts) == (True, ("k8s",), None, None)
    expected = {"PATH": "/bin", "VAULT_TOKEN": "first", "HEADER": "Bearer second", "EMPTY": ""}
    assert dict(here.env) == expected
    assert fleet.secrets == {"first", "second"}
    assert "first" not in repr(here)


@pytest.mark.parametrize(
    ("targets", "error"),
    [
        ("a: {local: true, host: a}", "a.host: is only for an SSH target"),
        ("a: {local: true, agent: false}", "a.agent: is only for an SSH target"),
        ("a: {local: maybe, env: {A: b}}", "a.local: must be true or false"),
        ("a: {local: true, env: {1A: b}}", "a.env.1A: cannot be a variable's name"),
        ("a: {local: true, env: [A]}", "a.env: must be a mapping"),
        (f"a: {{<<: {TARGET}, env: {{A: b}}}}", "a.env: is only for a target with `local: true`"),
        ("a: {local: true}, b: {host: b, jump: a}", "b.jump: 'a' is a local target"),
        ("a: {host: a, jump: b}, b: {host: b, jump: a}", "a.jump: the jump hosts lead in a circle"),
        ("a: {port: 22}", "a.host: is missing"),
    ],
)
def test_a_mistake_in_a_target_gives_one_error(configs, targets, error):
    [problem] = configs.problems(config(targets))
    assert error in problem

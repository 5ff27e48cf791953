"""Hosts from Ansible and OpenSSH, compared with what the real programs make of the same files."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from kit.configs import HOST_KEY
from kit.programs import need
from typer.testing import CliRunner

from mxfleet.cli.app import app
from mxfleet.config.inventories.openssh_syntax import split_words

DEFAULTS = f"user: deploy, key_file: key, host_key: {HOST_KEY}"
INI = """\
10.0.0.9
[web]
web[01:02].example.org ansible_port=2201
[db]
db1 ansible_host=10.0.0.1 ansible_ssh_host=10.0.0.2 ansible_ssh_user=pg ansible_port='"2202"'
[db:vars]
ansible_ssh_private_key_file=other
ansible_ssh_common_args=-o ProxyJump="admin@gate:2200"
[prod:children]
web
db
[prod:vars]
ansible_user=prod
[web:vars]
ansible_user=www
[all:vars]
ansible_user=everyone
[windows]
win1 ansible_connection=winrm
"""
SSH_CONFIG = r"""
# A comment with an apostrophe's quote
Include conf.d/*.conf
Host web1 web2 "Web3" # two more
    hostname=%h.Example.org
    PORT = 2201
    Port 9
Host web* !web2
    User "www"
    LocalCommand touch 'ran
Host db
    HostName 2001:db8::1
    IdentityFile "my key"
    Include inner
    User after
    ProxyJump admin@gate:2200,web1
Match host *.example.org !originalhost web1
    User matched
Match final host 10.*
    Port 2210
Host 10.0.0.*
    User second-pass
Host gate
    HostName 10.0.0.1
    ProxyCommand none
    ProxyJump web1
Host w?b2
    ProxyJump gate
Host *
    Port 2222
    IdentityFile other
"""


@pytest.fixture(autouse=True)
def files(configs):
    for name in ("key", "other", "my key"):
        configs.write(f"agents/ops/{name}", "")


def config(configs, inventory=None, ssh_config=None, defaults=DEFAULTS, more=""):
    text = f"ssh:\n  defaults: {{{defaults}}}\n  {more}\n"
    if inventory is not None:
        content = json.dumps(inventory) if isinstance(inventory, dict) else inventory
        configs.write("agents/ops/hosts.json", content)
        text += "  inventory: hosts.json\n"
    if ssh_config is not None:
        configs.write("agents/ops/ssh_config", ssh_config)
        text += "  config_file: ssh_config\n"
    return text


def load(configs, *sources, **options):
    """The targets, and the warnings as one text."""
    fleet = configs.load(config(configs, *sources, **options))
    assert [str(each) for each in fleet.broken.get("ops", ())] == []
    return fleet.agents["ops"].ssh.targets, "\n".join(map(str, fleet.warnings["ops"]))


def hosts(**hostvars):
    return {"_meta": {"hostvars": hostvars}}


def login(target):
    return f"{target.user}@{target.host}:{target.port}"


def ansible_inventory(source, *flags):
    program = Path(sys.executable).with_name("ansible-inventory")
    environ = {"PATH": os.environ["PATH"], "HOME": str(source.parent), "LC_ALL": "C.UTF-8"}
    command = [program, "-i", source, "--list", *flags]
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "cwd": source.parent}
    return subprocess.run(command, env=environ, check=True, **options).stdout


@pytest.mark.parametrize("flags", [(), ("--export",)])
def test_what_ansible_prints_gives_targets_and_tags(configs, flags):
    printed = ansible_inventory(configs.write("ansible/hosts.ini", INI), *flags)
    targets, warnings = load(configs, printed)
    assert {name: (login(each), each.tags) for name, each in targets.items()} == {
        "10.0.0.9": ("everyone@10.0.0.9:22", ()),
        "web01.example.org": ("www@web01.example.org:2201", ("prod", "web")),
        "web02.example.org": ("www@web02.example.org:2201", ("prod", "web")),
        "db1": ("pg@10.0.0.2:2202", ("db", "prod")),
    }
    assert targets["db1"].key_file.name == "other"
    assert login(targets[targets["db1"].jump]) == "admin@gate:2200"
    assert "win1: left out: ansible_connection is winrm" in warnings
    for encoding in ("utf-16", "utf-8-sig"):
        saved = printed.decode().replace("\n", "\r\n").encode(encoding)
        assert load(configs, saved)[0] == targets


def test_ansible_s_unsafe_and_encrypted_values(configs):
    source = """\
        all:
          hosts:
            a: {ansible_host: !unsafe 10.0.0.1, ansible_password: !vault "$ANSIBLE_VAULT;1.1"}
            b: {ansible_host: !vault "$ANSIBLE_VAULT;1.1;AES256\\n00"}
            c: {ansible_host: "{{ lookup('env', 'HOME') }}"}
    """
    targets, warnings = load(configs, ansible_inventory(configs.write("ansible/h.yml", source)))
    assert [each.host for each in targets.values()] == ["10.0.0.1"]
    assert "b: left out: ansible_host is encrypted" in warnings
    assert "c: left out: ansible_host is a Jinja template" in warnings


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"ansible_connection": "local"}, "ansible_connection is local"),
        ({"ansible_connection": "community.docker.docker"}, "only SSH hosts"),
        ({"ansible_ssh_common_args": "-o 'ProxyCommand ssh -W %h:%p gate'"}, "ProxyCommand"),
        ({"ansible_ssh_args": "-C -oproxycommand=nc"}, "ProxyCommand"),
        ({"ansible_ssh_extra_args": "-F ssh.cfg"}, "-F"),
        ({"ansible_ssh_extra_args": "-o HostName=b"}, "change its address"),
        ({"ansible_ssh_extra_args": "-p 23", "ansible_port": 22}, "another port"),
        ({"ansible_ssh_extra_args": "-o 'User"}, "cannot be read"),
        ({"ansible_ssh_executable": "/bin/tsh"}, "never run"),
        ({"ansible_ssh_common_args": "-J here"}, "is a local target"),
        ({"ansible_port": [22]}, "neither text nor a number"),
    ],
)
def test_a_host_that_ansible_reaches_in_another_way_is_left_out(configs, variables, cause):
    inventory = hosts(a=variables, b={}, c={"ansible_ssh_common_args": "-J a"})
    targets, warnings = load(configs, inventory, more="targets: {here: {local: true}}")
    assert list(targets) == ["here", "b"]
    assert "hosts.json: a: left out: " in warnings and cause in warnings
    assert "c: left out: its jump host a is left out" in warnings


@pytest.mark.parametrize(
    ("inventory", "error"),
    [
        (INI, "run `ansible-inventory -i INVENTORY --list > hosts.json`"),
        ("[web]\nweb1", "ansible-inventory -i"),
        ("all:\n  hosts:\n    a:\n", "ansible-inventory -i"),
        ("", "ansible-inventory -i"),
        ('{"web": {"hosts":\n["a",', "hosts.json:2: is not valid JSON"),
        pytest.param("[" * 100_000, "ansible-inventory -i", id="deep"),
        ('{"web": ["a"], "web": ["b"]}', "web: is repeated"),
        ({"all": {"hosts": {"a": {}}}}, "all.hosts: must be a list"),
        ({"a": {"ansible_host": "b"}}, "a: is not a group"),
        ({"x": {"children": ["y"]}, "y": {"children": ["x"]}}, "is among its own children"),
        ({"web": ["a"], "WEB": ["b"]}, "only in letter case"),
        ({"web": ["a", "A"]}, "A: is declared twice"),
        ({"web": ["HERE"]}, "HERE: is declared twice, here and in agents/ops/config.yaml"),
        ({"here": ["a"]}, "here: this group has the name of a target"),
        (hosts(**{f"w{n}": {"ansible_port": "x"} for n in range(9)}), "w0–w8: its port must be"),
        (hosts(a={"ansible_host": "me@a"}), "a: its address must be"),
        (hosts(a={"ansible_private_key_file": "gone"}), "the private key gone is missing"),
        ({"web": [f"w{n}" for n in range(20_001)]}, "more than 20,000 hosts"),
        ({f"g{n}": {"children": [f"g{n + 1}"]} for n in range(300)}, "more than 200 groups"),
    ],
)
def test_a_bad_inventory_gives_one_error(configs, inventory, error):
    [problem] = configs.problems(config(configs, inventory, more="targets: {here: {local: true}}"))
    assert error in problem


def test_a_raw_inventory_is_named_in_the_command_and_its_tags_are_not_reported(configs):
    configs.write("agents/ops/prod.ini", INI)
    command = "{run: uptime, users: [terminal], targets: [web]}"
    [problem] = configs.problems(f"ssh: {{inventory: prod.ini, commands: {{up: {command}}}}}")
    assert "`ansible-inventory -i prod.ini --list > hosts.json`" in problem


def test_a_source_with_no_usable_host_is_named_as_the_cause(configs):
    more = "commands: {up: {run: uptime, users: [terminal], targets: [web]}}"
    [problem] = configs.problems(config(configs, None, "Host *", more=more))
    assert "ssh.config_file: gives no host" in problem


def test_host_keys_are_still_required(configs):
    inventory = {"web": [f"web{n}" for n in range(1, 41)]}
    [problem] = configs.problems(config(configs, inventory, defaults="user: u, agent: true"))
    assert "web1–web40: no host_key; in ssh.defaults, add" in problem


def test_a_group_with_a_host_s_name_grants_no_other_host(configs):
    targets, warnings = load(configs, {"db": ["db", "db2"], "a b": ["db2", "x;y"]})
    assert [each.tags for each in targets.values()] == [(), ()]
    assert all(
        each in warnings for each in ("db: is also a host's", "cannot be a tag", "x;y: left")
    )


def test_the_files_are_private_and_an_empty_inventory_still_counts(configs):
    fleet = configs.load(config(configs, {}, "Host a\nIdentityFile other"))
    assert {"hosts.json", "ssh_config", "other"} <= {path.name for path in fleet.private}
    assert configs.agent(config(configs, {})).ssh.imports_hosts
    assert not configs.agent(config(configs)).ssh.imports_hosts


def test_an_openssh_config_means_what_it_does_to_ssh(configs):
    home = configs.folder / "agents/ops"
    configs.write("agents/ops/conf.d/b.conf", "Host extra\nPort 2\nUser b\n")
    configs.write("agents/ops/conf.d/a.conf", "Host extra\nPort 1\n")
    configs.write("agents/ops/inner", "Port 2203\nHost *\nCompression yes\nHost web*\nUser no\n")
    targets, warnings = load(configs, None, SSH_CONFIG)
    assert (list(targets), warnings) == (["extra", "web1", "web2", "Web3", "db", "gate"], "")
    # ssh looks for a relative Include in ~/.ssh.
    absolute = configs.write("real", SSH_CONFIG.replace("Include ", f"Include {home}/"))
    absolute.write_text(absolute.read_text().replace("touch 'ran", "true"))
    for name, target in targets.items():
        command = [need("ssh"), "-G", "-F", absolute, name]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        real = dict(line.split(" ", 1) for line in reversed(lines.splitlines()))
        assert login(target) == f"{real['user']}@{real['hostname']}:{real['port']}", name
        assert target.jump == real.get("proxyjump", ""), name
        assert target.key_file == home / real["identityfile"], name
    every_keyword = "\n".join(f"{keyword} other" for keyword in real if keyword != "host")
    first = "Host a\nPort 1\nProxyJump none\nCanonicalizeHostname no\n"
    assert list(load(configs, None, first + every_keyword)[0]) == ["a"]


def test_a_hop_takes_the_config_s_values_and_is_no_target(configs):
    text = "Host a\nProxyJump me@gate:2200,[::1],b\nHost b\nPort 23\nHost gate*\nHostName 10.0.0.1"
    targets, _ = load(configs, None, text, defaults=f"{DEFAULTS}, port: 2222")
    assert list(targets) == ["a", "b"] and targets["a"].jump not in targets
    way = [login(hop) for hop in targets["a"].hops]
    assert way == ["deploy@b:23", "deploy@::1:22", "me@10.0.0.1:2200"]


def test_an_imported_host_can_be_the_default_jump_host(configs):
    text = "Host gate a\nHost b\nProxyJump none"
    targets, _ = load(configs, None, text, defaults=f"{DEFAULTS}, jump: gate")
    assert [each.jump for each in targets.values()] == ["", "gate", ""]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("Host a\nProxyCommand touch RAN", "ProxyCommand"),
        ('Host a\nMatch host a exec "touch RAN"\nHostName c', "Match at agents/ops/ssh_config:2"),
        ("Host a\nCanonicalizeHostname yes", "CanonicalizeHostname"),
        ("Host a\nHostNme c", "ssh_config:2 has an unknown keyword"),
        ("Host a\nProxyJump me@a", "in a circle"),
        ("Host a\nProxyJump x%h\nHost x*\nProxyJump x%h", "more than 16 jump hosts"),
        ("Host a\nHostName %C", "%C"),
        ("Host a !a", "never applies"),
    ],
)
def test_a_host_that_ssh_reaches_in_another_way_is_left_out(configs, tmp_path, lines, cause):
    ran = tmp_path / "ran"
    harmless = '\nHost b\nLocalCommand touch RAN\nMatch exec "touch RAN"\nForwardAgent yes'
    targets, warnings = load(configs, None, (lines + harmless).replace("RAN", str(ran)))
    assert list(targets) == ["b"] and not ran.exists()
    assert "ssh_config:1: a: left out: " in warnings and cause in warnings


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('Host a\nUser "x', "ssh_config:2: user: has a quote that is not closed"),
        ("Host a\nPort", "ssh_config:2: port: has no value"),
        ("Host a\nHostName b c", "takes one value"),
        ("Host a\nPort 0", "ssh_config:1: a: its port must be"),
        ("Include ssh_config", "includes itself"),
        ("Host WEB1", "WEB1: is declared twice, here and in agents/ops/hosts.json"),
        pytest.param("Host *\n" * 501, "more than 500 wildcards", id="wildcards"),
        pytest.param("#" * (4 << 20 | 1), "larger than 4 MiB", id="size"),
    ],
)
def test_a_bad_openssh_config_gives_one_error(configs, text, error):
    [problem] = configs.problems(config(configs, {"web": ["web1"]}, text))
    assert error in problem


def test_check_warns_and_passes(configs):
    rules = "rules: [{when: {command: status}, do: [{reply: ok}]}]\n"
    more = "commands: {stop: {run: halt, users: [terminal]}}"
    inventory = hosts(a={}, b={"ansible_connection": "winrm"})
    configs.write("agents/ops/config.yaml", rules + config(configs, inventory, more=more))
    result = CliRunner().invoke(app, ["check", "-C", str(configs.folder)])
    assert result.exit_code == 0
    assert "warning: agents/ops/hosts.json: b: left out" in result.output
    assert "warning: ssh.commands.stop hides the built-in `!stop [CODE]`" in result.output
    assert "warning: a rule hides the built-in `!status`" in result.output
    assert "!resume" not in result.output


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("ab #'\"\\=", min_size=1)), st.text("a #'\"\\"))
def test_quoted_words_are_read_back(words, noise):
    quoted = ('"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"' for word in words)
    assert split_words(" ".join(quoted) + " #" + noise) == words
    with suppress(ValueError):
        assert len(split_words(noise)) <= len(noise)


KEYWORDS = ["Host", "Match", "Match host", "HostName", "Port", "User", "ProxyJump", "IdentityFile"]
KEYS = ["_meta", "hostvars", "hosts", "children", "vars", "a", "all", "__ansible_unsafe"]
KEYS += ["ansible_host", "ansible_ssh_args", "ansible_private_key_file"]
WORDS = st.text('ab1 *!%h@:,[~-J"', max_size=6)
VALUES = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
)


@settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(VALUES, st.lists(st.tuples(st.sampled_from(KEYWORDS), WORDS).map(" ".join), max_size=5))
def test_any_file_gives_ssh_targets_or_errors(configs, inventory, lines):
    fleet = configs.load(config(configs, json.dumps(inventory), "\n".join(["Host b", *lines])))
    assert fleet.broken or not any(each.local for each in fleet.agents["ops"].ssh.targets.values())

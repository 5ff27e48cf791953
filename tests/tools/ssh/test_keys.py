import codecs
import subprocess
from dataclasses import replace

import pytest
import yaml
from kit.programs import need
from kit.sshd import make_key
from typer.testing import CliRunner

from mxfleet.cli.app import app
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.settings import Target
from mxfleet.tools.ssh.keys import key_problems, trusted_keys

WEB = Target("web1", "Web1.example.org", "me")


@pytest.fixture
def public(tmp_path):
    return make_key(tmp_path / "key")


@pytest.mark.parametrize(
    "names",
    ["WEB1.Example.org", "*.example.org", "web?.*", "*,!web1.*", "other,", "a,web1.example.org"],
)
def test_names_match_as_in_openssh(tmp_path, public, names):
    known = tmp_path / "known"
    known.write_text(f"{names} {public}\n")
    found = subprocess.run([need("ssh-keygen"), "-qF", WEB.host.lower(), "-f", known])
    assert bool(trusted_keys(replace(WEB, known_hosts=known))[0]) == (found.returncode == 0)


def test_bad_lines_are_skipped_and_listed(tmp_path, public):
    lines = ["# c", "alone", f"@odd * {public}", f"|1|x {public}", "a ssh-rsa AAAA", "@revoked"]
    text = "\r\n".join([*lines, f"web1.example.org\t{public} José"])
    (tmp_path / "known").write_bytes(codecs.BOM_UTF8 + text.encode("latin-1"))
    target = replace(WEB, known_hosts=tmp_path / "known")
    assert len(trusted_keys(target)[0]) == 1
    (problem,) = key_problems(target, Mask())
    assert problem.endswith("skipped: 2, 3, 4, 5, 6")


def test_a_key_revoked_for_a_port_stays_revoked(tmp_path, public):
    known = tmp_path / "known"
    known.write_text(f"web1.example.org {public}\n@revoked [web1.example.org]:2222 {public}\n")
    (problem,) = key_problems(replace(WEB, port=2222, known_hosts=known), Mask())
    assert "only revoked keys" in problem


def test_a_key_saved_on_windows_works_even_with_a_needless_passphrase(tmp_path, public):
    key = tmp_path / "key"
    key.write_bytes(codecs.BOM_UTF8 + key.read_bytes().replace(b"\n", b"\r\n"))
    assert not list(key_problems(replace(WEB, key_file=key, passphrase="unused"), Mask()))


def test_check_names_what_is_wrong_and_still_passes(tmp_path, public):
    (tmp_path / "putty").write_text("PuTTY-User-Key-File-3: ssh-ed25519\n")
    (tmp_path / "half").write_text(public)
    (tmp_path / "wide").write_text((tmp_path / "key").read_text(), encoding="utf-16")
    (tmp_path / "known").write_text(f"other {public}\n")
    make_key(tmp_path / "locked", passphrase="open sesame")
    cases = {
        "PuTTY": {"key_file": f"{tmp_path}/putty"},
        "public key": {"key_file": f"{tmp_path}/half"},
        "UTF-16": {"key_file": f"{tmp_path}/wide"},
        "no passphrase": {"key_file": f"{tmp_path}/locked"},
        "passphrase is wrong": {"key_file": f"{tmp_path}/locked", "passphrase": "guess"},
        "no key for": {"host_key": [], "known_hosts": f"{tmp_path}/known"},
    }
    valid = {"host": "localhost", "user": "me", "key_file": f"{tmp_path}/key", "host_key": public}
    targets = {f"t{at}": valid | each for at, each in enumerate(cases.values())}
    (folder := tmp_path / "agents/ops").mkdir(parents=True)
    config = {"ssh": {"targets": targets | {"valid": valid | {"shell": "fish"}}}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    result = CliRunner().invoke(app, ["check", "-C", str(tmp_path)])
    warned = [line for line in result.output.splitlines() if "warning:" in line]
    assert result.exit_code == 0, result.output
    assert all(words in line for words, line in zip(cases, warned, strict=True))

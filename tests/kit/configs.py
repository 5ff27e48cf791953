"""Fleets' folders written from text, for tests of the loader and of commands."""

import base64
from textwrap import dedent

import pytest

HOST_KEY = "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0 " + bytes(32)).decode()
MATRIX = """\
matrix: {homeserver: "https://example.org", user_id: "@ops:example.org", access_token: syt_token}
access: {users: ["@*:example.org"]}
"""
TARGET = f'{{host: web1.example.org, user: deploy, agent: true, host_key: "{HOST_KEY}"}}'


class Configs:
    """A fleet's folder, with helpers to write and load configs."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "agents").mkdir(parents=True)

    def write(self, name, content):
        """Write a file in the folder."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return path

    def load(self, config=None, **environ):
        """The fleet, with `config` as that of the agent ops."""
        from mxfleet.config import load_fleet

        if config is not None:
            self.write("agents/ops/config.yaml", config)
        return load_fleet(self.folder, environ)

    def agent(self, config=None, **environ):
        """Return the agent ops, and assert that its config is valid."""
        fleet = self.load(config, **environ)
        assert [str(problem) for problem in fleet.broken.get("ops", ())] == []
        return fleet.agents["ops"]

    def problems(self, config=None, **environ):
        """Return the config errors of ops, and assert that it did not load."""
        fleet = self.load(config, **environ)
        assert "ops" not in fleet.agents
        return [str(problem) for problem in fleet.broken["ops"]]


@pytest.fixture
def configs(tmp_path):
    """An empty fleet folder."""
    return Configs(tmp_path.resolve() / "fleet")

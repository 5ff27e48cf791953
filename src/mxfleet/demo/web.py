"""The demo's three web hosts, with a small application and the commands that deploy it."""

import json
import os
import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from mxfleet.demo.host import ADDRESS, Host, open_host

HOSTS = ("web1", "web2", "web3")
SETTINGS, TYPO = "port=8080", "port=80B0"

_COMMANDS = f"""\
    deploy:
      help: Deploy a version, one host at a time
      args:
        version: 'v[0-9.]+'
      targets: [web]
      users: [oncall]
      approval: confirm
      steps:
        - run: sh app.sh drain
          undo: sh app.sh undrain
        - run: sh app.sh deploy {{version}}
          undo: sh app.sh revert {{version}}
        - check: sh app.sh health
          tries: 2
          every: 1s
        - run: sh app.sh undrain
          undo: sh app.sh drain
    app:
      help: Show the version and the health of the app
      run: sh app.sh status
      targets: [web]
      users: [oncall, "webhook:alerts"]
      read_only: true
    restart:
      help: Start the app again, with its current settings
      run: sh app.sh restart
      targets: [web]
      users: [oncall]
    break:
      help: Put a typo in the settings, so that the next deploy fails
      run: sh app.sh set {TYPO}
      targets: [web]
      users: [oncall]
    fix:
      help: Correct the settings
      run: sh app.sh set {SETTINGS}
      targets: [web]
      users: [oncall]
"""


@asynccontextmanager
async def open_web_hosts(folder: Path) -> AsyncIterator[dict[str, Host]]:
    """Run an SSH server for each web host, with v1 of the application in its own folder."""
    async with AsyncExitStack() as stack:
        hosts = {name: await stack.enter_async_context(open_host(folder / name)) for name in HOSTS}
        for host in hosts.values():
            _install_app(host.home)
        yield hosts


def add_to_config(config: Path, hosts: Mapping[str, Host]) -> None:
    """Add the hosts and their commands to the config of the example agent ops.

    The example is also what `mxfleet init` writes, for real hosts, so it cannot have them itself.
    It is edited as text, to keep its comments.
    """
    targets = "".join(
        f"""\
    {name}:
      host: {ADDRESS}
      port: {host.port}
      user: demo
      key_file: {json.dumps(os.path.relpath(host.key_file, config.parent))}
      host_key: {host.host_key}
      tags: [web]
"""
        for name, host in hosts.items()
    )
    text = config.read_text(encoding="utf-8")
    for heading, added in (("\n  targets:\n", targets), ("\n  commands:\n", _COMMANDS)):
        text = text.replace(heading, heading + added, 1)
    config.write_text(text, encoding="utf-8")


def take_down(home: Path) -> None:
    """Make the running app fail its health check, until it is restarted or deployed."""
    version = (home / "release").read_text().partition(" ")[0]
    (home / "release").write_text(f"{version} {TYPO}\n")


def is_healthy(home: Path) -> bool:
    """Whether the running app would pass its health check."""
    return SETTINGS in (home / "release").read_text()


def _install_app(home: Path) -> None:
    shutil.copy(Path(__file__).with_name("app.sh"), home)
    (home / "settings").write_text(f"{SETTINGS}\n")
    (home / "release").write_text(f"v1 {SETTINGS}\n")

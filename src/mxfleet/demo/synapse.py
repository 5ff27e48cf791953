"""A temporary Synapse on loopback, in its own process. It makes no outgoing connections."""

import asyncio
import base64
import hashlib
import hmac
import importlib.util
import json
import secrets
import socket
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import aiohttp

from mxfleet.demo.process import python_command, tail

START_TIMEOUT = 120.0

_UNLIMITED = {"per_second": 10_000, "burst_count": 10_000}


class SynapseError(Exception):
    """Synapse did not start, or refused a registration. The message says why."""


@dataclass(frozen=True)
class Account:
    """A registered Matrix user, with a signed-in device."""

    user_id: str
    password: str = field(repr=False)
    access_token: str = field(repr=False)
    device_id: str


class Synapse:
    """A Synapse process that `async with` starts and stops.

    In between, `stop` and `start` restart it with the same data and port.
    """

    def __init__(
        self,
        folder: Path,
        *,
        server_name: str = "localhost",
        port: int = 0,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        """`settings` override homeserver.yaml. A value of None selects Synapse's default."""
        self.folder = folder.absolute()
        self.server_name = server_name
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.registration_secret = secrets.token_hex(16)
        self.settings = dict(settings or {})
        self.process: subprocess.Popen[bytes] | None = None

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def start(self) -> None:
        """Start Synapse and wait until it answers. Raises `SynapseError` if it does not."""
        if not importlib.util.find_spec("synapse"):
            raise SynapseError("Synapse is not installed: pip install 'mxfleet[demo]'")
        self._write_config()
        log = self.folder / "synapse.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                python_command("synapse.app.homeserver", "-c", "homeserver.yaml"),
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Keeps Ctrl-C from it, so that we can stop it last.
            )
        try:
            if not await self._wait_until_ready(self.process):
                raise SynapseError(f"Synapse did not start. The end of {log}:\n{tail(log, 5)}")
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        """Kill Synapse, as a crash would. Everything that it has confirmed is in its database."""
        if process := self.process:
            self.process = None
            process.kill()
            await asyncio.to_thread(process.communicate)

    async def register(self, name: str, password: str = "", *, admin: bool = False) -> Account:
        """Create an account with the shared-secret API. The default password is random."""
        password = password or secrets.token_urlsafe(12)
        url = f"{self.url}/_synapse/admin/v1/register"
        async with aiohttp.ClientSession() as http:
            async with http.get(url) as response:
                nonce = (await response.json())["nonce"]
            claim = "\0".join((nonce, name, password, "admin" if admin else "notadmin"))
            mac = hmac.new(self.registration_secret.encode(), claim.encode(), hashlib.sha1)
            request = {"nonce": nonce, "username": name, "password": password, "admin": admin}
            async with http.post(url, json=request | {"mac": mac.hexdigest()}) as response:
                account = await response.json()
        if "access_token" not in account:
            raise SynapseError(f"Synapse did not register {name}: {account.get('error')}")
        return Account(account["user_id"], password, account["access_token"], account["device_id"])

    async def _wait_until_ready(self, process: subprocess.Popen[bytes]) -> bool:
        deadline = time.monotonic() + START_TIMEOUT
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5)) as http:
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(aiohttp.ClientError, TimeoutError):
                    async with http.get(f"{self.url}/_matrix/client/versions") as response:
                        if response.ok:
                            return True
                await asyncio.sleep(0.1)
        return False

    def _write_config(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        key = self.folder / "signing.key"
        if not key.exists():
            seed = base64.b64encode(secrets.token_bytes(32)).decode().rstrip("=")
            key.write_text(f"ed25519 local {seed}\n")
        logging = {
            "version": 1,
            "handlers": {"stderr": {"class": "logging.StreamHandler"}},
            "root": {"level": "WARNING", "handlers": ["stderr"]},
        }
        (self.folder / "logging.yaml").write_text(json.dumps(logging))
        listener = {
            "type": "http",
            "port": self.port,
            "bind_addresses": ["127.0.0.1"],
            "resources": [{"names": ["client"]}],
        }
        settings = {
            "server_name": self.server_name,
            "public_baseurl": self.url,
            "listeners": [listener],
            "database": {"name": "sqlite3", "args": {"database": str(self.folder / "synapse.db")}},
            "media_store_path": str(self.folder / "media"),
            "signing_key_path": str(key),
            "log_config": str(self.folder / "logging.yaml"),
            "registration_shared_secret": self.registration_secret,
            "macaroon_secret_key": hashlib.sha256(key.read_bytes()).hexdigest(),
            "report_stats": False,
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "presence": {"enabled": False},
            "bcrypt_rounds": 4,
            **dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation"), _UNLIMITED),
            **dict.fromkeys(("rc_key_requests", "rc_joins_per_room"), _UNLIMITED),
            "rc_login": dict.fromkeys(("address", "account", "failed_attempts"), _UNLIMITED),
            "rc_joins": dict.fromkeys(("local", "remote"), _UNLIMITED),
            "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _UNLIMITED),
            **self.settings,
        }
        chosen = {name: value for name, value in settings.items() if value is not None}
        (self.folder / "homeserver.yaml").write_text(json.dumps(chosen, indent=2))


def free_port() -> int:
    """Return a loopback port that is not in use."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])

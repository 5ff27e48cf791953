"""The demo's alert. It stands in for Prometheus and Alertmanager, and calls the real webhook."""

import asyncio
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import yaml

from mxfleet.demo import DemoError, web
from mxfleet.demo.host import ADDRESS
from mxfleet.demo.synapse import free_port

HOST, HOOK, ROOM = "web3", "alerts", "#oncall:localhost"
POST_TIMEOUT = aiohttp.ClientTimeout(total=30)


@dataclass
class Monitor:
    """Watches the app on one host, and reports to the webhook of the agent ops."""

    home: Path  # The host's folder.
    http: aiohttp.ClientSession
    port: int = field(default_factory=free_port)
    token: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    firing_since: str = ""
    _reporting: asyncio.Lock = field(default_factory=asyncio.Lock)

    def add_to_fleet(self, folder: Path, first: str, second: str) -> None:
        """Add the HTTP server, and a webhook that pages one person and then another."""
        hook = {
            "kind": "alertmanager",
            "token": self.token,
            "room": ROOM,
            "notify": [first],
            "escalate": [{"after": "1m", "notify": [second]}],
            "host_label": "instance",
            "do": [{"ssh": {"command": "app", "target": "{host}"}}],
        }
        additions = {
            "fleet.yaml": {"http": {"listen": f"{ADDRESS}:{self.port}"}},
            "agents/ops/config.yaml": {
                "monitoring": {"users": ["oncall"]},
                "webhooks": {HOOK: hook},
            },
        }
        for name, settings in additions.items():
            with (folder / name).open("a", encoding="utf-8") as file:
                file.write("\n" + yaml.safe_dump(settings, sort_keys=False))

    async def fire(self) -> bool:
        """Take the app down and report it. Return False if the alert is firing already."""
        async with self._reporting:
            if self.firing_since:
                return False
            web.take_down(self.home)
            await self._post("firing", since := _now())
            self.firing_since = since
            return True

    async def resolve_if_healthy(self) -> bool:
        """Report the alert's end if the app works again. Return whether that happened now."""
        async with self._reporting:
            if not self.firing_since or not web.is_healthy(self.home):
                return False
            await self._post("resolved", self.firing_since, endsAt=_now())
            self.firing_since = ""
            return True

    async def _post(self, status: str, since: str, **more: str) -> None:
        alert = {
            "status": status,
            "labels": {"alertname": "AppDown", "instance": f"{HOST}:8080", "severity": "critical"},
            "annotations": {"summary": f"The app on {HOST} fails its health check."},
            "startsAt": since,
        }
        try:
            async with self.http.post(
                f"http://{ADDRESS}:{self.port}/hooks/ops/{HOOK}",
                json={"version": "4", "status": status, "alerts": [alert | more]},
                headers={"Authorization": f"Bearer {self.token}"},
                timeout=POST_TIMEOUT,
            ) as response:
                response.raise_for_status()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise DemoError(f"The webhook did not take the alert: {error or 'no answer'}") from None


def _now() -> str:
    return datetime.now(UTC).isoformat()

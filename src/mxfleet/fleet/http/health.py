"""`GET /healthz`. It needs no token, so it names agents and states, and never a cause."""

import time

from aiohttp import web

from mxfleet.fleet.supervision.heartbeat import SYNC_STALE_AFTER, Heartbeat
from mxfleet.store.heartbeats import AgentReport


def ailment(report: AgentReport, now: float) -> str:
    if report.stopping:
        return ""
    if report.state == "failed":
        return "failed"
    if report.state == "starting":
        return "has not synced yet"
    late = report.synced_at is not None and now - report.synced_at > SYNC_STALE_AFTER
    return "has not synced lately" if late else ""


async def health(heartbeat: Heartbeat, request: web.Request) -> web.Response:
    now = time.time()
    ill = [f"{name}: {why}" for name, r in heartbeat.agents().items() if (why := ailment(r, now))]
    if not heartbeat.can_store:
        ill.insert(0, "the store cannot be written")
    return web.Response(status=503 if ill else 200, text="\n".join([*(ill or ["ok"]), ""]))

"""`GET /healthz`. It needs no token, so it shows agents and their states, but never a cause."""

import time

from aiohttp import web

from mxfleet.fleet.supervision.heartbeat import SYNC_STALE_AFTER, Heartbeat
from mxfleet.store.heartbeats import AgentHeartbeat


def health_problem(report: AgentHeartbeat, now: float) -> str:
    """Return why the agent is unhealthy, or "" if it is healthy."""
    if report.stopping:
        return ""
    if report.state == "failed":
        return "failed"
    if report.state == "starting":
        return "has not synced yet"
    late = report.synced_at is not None and now - report.synced_at > SYNC_STALE_AFTER
    return "has not synced lately" if late else ""


async def health(heartbeat: Heartbeat, request: web.Request) -> web.Response:
    """Answer 200 if the store and all agents are healthy, and otherwise 503 with a list."""
    now = time.time()
    found = {name: health_problem(report, now) for name, report in heartbeat.agents().items()}
    problems = [f"{name}: {why}" for name, why in found.items() if why]
    if not heartbeat.can_store:
        problems.insert(0, "the store cannot be written")
    text = "\n".join(problems or ["ok"])
    return web.Response(status=503 if problems else 200, text=f"{text}\n")

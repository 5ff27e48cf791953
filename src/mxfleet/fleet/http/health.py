"""`GET /healthz`. It needs no token, so it names agents and states, and never a cause."""

import time

from aiohttp import web

from mxfleet.fleet.supervision.heartbeat import LATELY, Reporter
from mxfleet.store.heartbeats import AgentReport


def ailment(report: AgentReport, now: float) -> str:
    if report.stopping:
        return ""
    if report.state == "failed":
        return "failed"
    if report.state == "starting":
        return "has not synced yet"
    late = report.synced_at is not None and now - report.synced_at > LATELY
    return "has not synced lately" if late else ""


async def health(reporter: Reporter, request: web.Request) -> web.Response:
    now = time.time()
    ill = [f"{name}: {why}" for name, r in reporter.agents().items() if (why := ailment(r, now))]
    if not reporter.can_store:
        ill.insert(0, "the store cannot be written")
    return web.Response(status=503 if ill else 200, text="\n".join([*(ill or ["ok"]), ""]))

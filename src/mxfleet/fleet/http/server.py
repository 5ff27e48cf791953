"""The fleet's HTTP server. It is imported only where `http.listen` is set."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from functools import partial
from importlib import import_module

from aiohttp import web
from aiohttp.http import HttpProcessingError

from mxfleet.fleet.http.connection_limits import Connections
from mxfleet.fleet.http.health import health
from mxfleet.fleet.http.webhooks import WebhookHandler
from mxfleet.fleet.process.loop_watchdog import LoopWatchdog
from mxfleet.fleet.supervision.heartbeat import Heartbeat

CLOSE_TIMEOUT = 0.2


@asynccontextmanager
async def open_server(
    address: tuple[str, int], heartbeat: Heartbeat, stalls: LoopWatchdog
) -> AsyncIterator[None]:
    """Serve webhooks, health and metrics. Raises `OSError` if it cannot listen on the address."""
    connections = Connections()
    app = web.Application(middlewares=[connections.middleware])
    webhooks = WebhookHandler(heartbeat.supervisor.shared, heartbeat.supervisor)
    app.router.add_post("/hooks/{agent}/{name}", webhooks.receive)
    app.router.add_get("/healthz", partial(health, heartbeat))
    app.router.add_get("/metrics", partial(_metrics, heartbeat, stalls))
    logging.getLogger("aiohttp.server").addFilter(omit_request)
    runner = web.AppRunner(
        app, access_log=None, auto_decompress=False, shutdown_timeout=CLOSE_TIMEOUT
    )
    await runner.setup()
    try:
        assert runner.server
        with closing(await _listen(partial(connections.guard, runner.server), *address)):
            yield
    finally:
        await runner.cleanup()


def omit_request(record: logging.LogRecord) -> bool:
    """Keep a malformed request's text out of the log.

    It may hold a token that is encoded or cut short, which the mask would not recognise.
    """
    if record.exc_info and isinstance(error := record.exc_info[1], HttpProcessingError):
        record.msg, record.args = f"{record.getMessage()}: {type(error).__name__}", ()
        record.exc_info = None
    return True


async def _metrics(heartbeat: Heartbeat, stalls: LoopWatchdog, _: web.Request) -> web.Response:
    await asyncio.to_thread(import_module, "mxfleet.fleet.http.metrics")
    from mxfleet.fleet.http.metrics import metrics

    return await metrics(heartbeat, stalls)


async def _listen(protocol: Callable[[], asyncio.Protocol], host: str, port: int) -> asyncio.Server:
    try:
        return await asyncio.get_running_loop().create_server(protocol, host, port, backlog=128)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else error
        raise OSError(
            f"cannot listen on {host}:{port} ({cause}); "
            "free that address, or change http.listen in fleet.yaml"
        ) from None

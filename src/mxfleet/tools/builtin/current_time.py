"""The `current_time` tool."""

import asyncio
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from mxfleet.core.ports import CallContext
from mxfleet.core.values import schema
from mxfleet.core.values.tool_calls import Json, Outcome, Status
from mxfleet.core.wording import tools as say
from mxfleet.tools.builtin.base import BuiltInTool, Declaration


async def _run(tool: BuiltInTool, arguments: Json, context: CallContext) -> Outcome:
    name = arguments.get("timezone") or "UTC"
    zone = await asyncio.to_thread(_find_zone, name)
    if zone is None:
        return tool.error(Status.FAILED, say.UNKNOWN_ZONE, zone=name)
    now = datetime.now(zone)
    return Outcome(Status.OK, f"{now.isoformat(timespec='seconds')} ({now:%A}, {zone.key})")


def _find_zone(name: str) -> ZoneInfo | None:
    key = _zones().get(name.strip().replace(" ", "_").lower())
    return ZoneInfo(key) if key else None


@cache
def _zones() -> dict[str, str]:
    return {key.lower(): key for key in available_timezones()}


_ZONE = schema.text("An IANA time zone, such as Europe/Madrid. The default is UTC.", 100)
TOOL = Declaration(
    schema.arguments(timezone=_ZONE, optional=["timezone"]),
    "Get the current date, time and weekday.",
    _run,
    read_only=True,
)

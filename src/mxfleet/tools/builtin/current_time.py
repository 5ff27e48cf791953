"""`current_time`."""

import asyncio
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from mxfleet.core.ports import CallContext
from mxfleet.core.values.settings import ToolSettings
from mxfleet.core.values.tool_calls import Job, Outcome, Status, ToolSpec
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say
from mxfleet.tools import schema


class CurrentTime:
    def __init__(self, settings: ToolSettings, language: Language) -> None:
        self._language = language
        zone = schema.text("An IANA time zone, such as Europe/Madrid. UTC if left out.", 100)
        self.spec = ToolSpec(
            settings.name,
            "Get the current date, time and weekday.",
            schema.arguments(timezone=zone, optional=["timezone"]),
            read_only=True,
            grant=settings.grant,
        )

    async def run(self, job: Job, context: CallContext) -> Outcome:
        name = job.arguments.get("timezone") or "UTC"
        zone = await asyncio.to_thread(_find_zone, name)
        if zone is None:
            return Outcome(Status.FAILED, why=say.UNKNOWN_ZONE(self._language, zone=name))
        now = datetime.now(zone)
        return Outcome(Status.OK, f"{now.isoformat(timespec='seconds')} ({now:%A}, {zone.key})")


def _find_zone(name: str) -> ZoneInfo | None:
    key = _zones().get(name.strip().replace(" ", "_").lower())
    return ZoneInfo(key) if key else None


@cache
def _zones() -> dict[str, str]:
    return {key.lower(): key for key in available_timezones()}

"""Brings an incident's silences in Alertmanager to the wanted state. Repeating that is harmless."""

import asyncio
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from mxfleet.core.values.incident import Event
from mxfleet.core.values.silence import Labels, Silence
from mxfleet.monitoring.alertmanager import Alertmanager
from mxfleet.monitoring.api import ServiceError

AT_ONCE = 8


@dataclass
class Result:
    """The silences that are certainly in place, and the first error if some are not."""

    ids: dict[Labels, str] = field(default_factory=dict)
    error: ServiceError | None = None
    uncertain: bool = False  # Whether more may have been made.


def marker(agent: str, incident_id: str) -> str:
    """What ends the comment of an incident's silences, so that they can be found again."""
    return f"[mxfleet {hashlib.sha256(f'{agent} {incident_id}'.encode()).hexdigest()[:12]}]"


async def apply(server: Alertmanager, wanted: Sequence[Labels], event: Event, mark: str) -> Result:
    """Give each set of matchers one silence, and expire the incident's other silences.

    Raises `ServiceError` only before it has changed anything.
    """
    result, slots, comment = Result(), asyncio.Semaphore(AT_ONCE), f"{event.text} {mark}"

    async def own() -> list[Silence]:
        return [each for each in await server.silences() if each.comment.endswith(mark)]

    async def make(matchers: Labels) -> None:
        async with slots:
            if result.error:
                return
            old = next((each for each in earlier if each.matchers == matchers), None)
            try:
                user = event.people[0]
                result.ids[matchers] = await server.silence(
                    matchers, event.until, user, comment, old
                )
            except ServiceError as error:
                result.error = result.error or error
                result.uncertain |= not error.had_no_effect

    earlier = await own()
    await asyncio.gather(*map(make, wanted))
    with suppress(ServiceError):
        if result.uncertain:  # Only the answer may have been lost.
            for each in await own():
                if each.matchers in wanted and abs(each.ends - event.until) < 1:
                    result.ids.setdefault(each.matchers, each.id)
        if len(result.ids) == len(wanted):
            result.error, result.uncertain = None, False
            for each in earlier:
                if each.id not in result.ids.values():
                    await server.expire(each)
    return result

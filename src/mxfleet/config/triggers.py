"""The `schedules` and `webhooks` sections."""

from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from mxfleet.config import formats
from mxfleet.config.fields import Field
from mxfleet.config.rules import read_do
from mxfleet.core.agent import Agent, Schedule, Webhook
from mxfleet.core.words import closest

_CRON = 'five fields in quotes (minute, hour, day, month, weekday), such as "0 9 * * 1-5"'


def read_schedule(field: Field, agent: Agent) -> Schedule:
    field.keys("cron", "timezone", "room", "do")
    if not field["do"].each():
        field["do"].expected("a list of actions, such as [{reply: Good morning}]")
    return Schedule(
        cron=_cron(field["cron"]),
        timezone=_timezone(field["timezone"]),
        room=formats.room(field["room"]),
        do=read_do(field["do"], agent),
    )


def _cron(field: Field) -> str:
    from cronsim import CronSim, CronSimError

    cron = " ".join(field.matching(r"\S+(?:\s+\S+){4,5}", _CRON).split())
    try:
        next(CronSim(cron, datetime(2000, 1, 1)))
    except (CronSimError, ValueError) as error:
        field.fault(f"is not a cron expression ({str(error).lower()}); write {_CRON}")
    except StopIteration:
        field.fault("names a day that never comes; mend its day or month")
    return cron


def _timezone(field: Field) -> str:
    name = field.text("UTC").strip()
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        zones = {zone.lower(): zone for zone in available_timezones()}
        guess = closest(name, zones)
        mend = f"did you mean {zones[guess]}?" if guess else "write one such as Europe/Madrid"
        field.fault(f"no time zone is named {field.written}; {mend}")
    return name


def read_webhook(name: str, field: Field, agent: Agent) -> Webhook:
    field.keys("kind", "token", "room", "text", "do")
    field["kind"].required("one of alertmanager, json")
    field["token"].required("a long random text, which callers send as a bearer token")
    webhook = Webhook(
        name=name,
        kind=field["kind"].choice(("alertmanager", "json"), "json"),
        token=formats.token(field["token"]),
        room=formats.room(field["room"]),
        text=field["text"].text(),
        do=read_do(field["do"], agent),
    )
    if webhook.text and webhook.kind != "json":
        field["text"].fault("is only for kind json; remove it")
    return webhook

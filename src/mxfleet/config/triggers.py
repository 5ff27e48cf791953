"""The `schedules` and `webhooks` sections."""

from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from mxfleet.config import formats
from mxfleet.config.fields import Field
from mxfleet.config.rules import read_do
from mxfleet.core.text.command_parser import closest
from mxfleet.core.text.cron import NICKNAMES, standard
from mxfleet.core.values.agent import Agent, Schedule, Webhook

_CRON = (
    'five fields in quotes (minute, hour, day, month, weekday), such as "0 9 * * 1-5", '
    'or "@hourly", "@daily", "@weekly", "@monthly" or "@yearly"'
)
_TOKEN = "a long random text, which callers send as a bearer token"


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

    form = r"\S+(?:\s+\S+){4,5}" + f"|(?ai:{'|'.join(NICKNAMES)})"
    cron = " ".join(field.matching(form, _CRON).split())
    try:
        next(CronSim(standard(cron), datetime(2000, 1, 1)))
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
    field.keys("kind", "token", "token_in_url", "when", "room", "text", "do")
    field["kind"].required("one of alertmanager, json")
    webhook = Webhook(
        name=name,
        kind=field["kind"].choice(("alertmanager", "json"), "json"),
        tokens=_tokens(field["token"]),
        room=formats.room(field["room"]),
        text=field["text"].text(),
        do=read_do(field["do"], agent),
        token_in_url=field["token_in_url"].flag(False),
        when=tuple((path, _values(each)) for path, each in field["when"].entries().items()),
    )
    if webhook.text and webhook.kind != "json":
        field["text"].fault("is only for kind json; remove it")
    return webhook


def _tokens(field: Field) -> tuple[str, ...]:
    """An empty entry is left out, so that `${OLD_TOKEN:-}` can stay between rotations."""
    tokens = tuple(filter(None, map(formats.token, field.each())))
    if not tokens and all(each.sound for each in field.each()):
        field.expected(_TOKEN)
    return tokens


def _values(field: Field) -> tuple[str, ...]:
    if not field.each():
        field.expected('a value or a list of values, with "null" in quotes')
    return tuple(each.text() for each in field.each())

"""Which event a redaction deletes, and whether its sender had the right."""

from mxfleet.matrix.api import Api, Refused, Unavailable, path
from mxfleet.matrix.fields import Json, mapping, text
from mxfleet.matrix.rooms import Room

LOOKUP_TIMEOUT = 3.0
LONGEST_ID = 255


def is_redaction(event: Json) -> bool:
    """Ask this of the event as it came: a redaction inside ciphertext deletes nothing."""
    return event.get("type") == "m.room.redaction" and "state_key" not in event


def target_of(event: Json, room: Room) -> str:
    """The ID of the deleted event. The server checks only the field of the room's version."""
    outer, inner = text(event, "redacts"), text(event, "content", "redacts")
    target = (inner or outer) if room.version >= 11 else (outer or inner)
    return target if len(target) <= LONGEST_ID else ""


async def is_rightful(api: Api, event: Json, room: Room) -> bool:
    """False if the server shows the target intact, and it is not the redactor's to delete.

    Servers should pass on only redactions that they have applied. So one whose target cannot be
    fetched counts, and the room is not held up for it.
    """
    user, target = text(event, "sender"), target_of(event, room)
    if not target:
        return False
    if room.may_redact(user):
        return True
    try:
        where = path("rooms", room.id, "event", target)
        found = await api.once("GET", where, timeout=LOOKUP_TIMEOUT)
    except (Refused, Unavailable):
        return True
    applied = bool(mapping(found, "unsigned", "redacted_because"))
    return applied or text(found, "sender") in (user, "")

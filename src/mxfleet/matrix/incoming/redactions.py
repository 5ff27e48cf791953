"""Finds the event that a redaction deletes, and checks that its sender may delete it."""

from mxfleet.matrix.api import Api, Refused, Unavailable, path
from mxfleet.matrix.fields import Json, mapping, text
from mxfleet.matrix.rooms import Room

LOOKUP_TIMEOUT = 3.0
MAX_ID_LENGTH = 255


def is_redaction(event: Json) -> bool:
    """Test for a redaction. Pass the raw event: an encrypted redaction deletes nothing."""
    return event.get("type") == "m.room.redaction" and "state_key" not in event


def target_of(event: Json, room: Room) -> str:
    """Return the deleted event's ID. Use the field that servers check in this room version."""
    outer, inner = text(event, "redacts"), text(event, "content", "redacts")
    target = (inner or outer) if room.version >= 11 else (outer or inner)
    return target if len(target) <= MAX_ID_LENGTH else ""


async def is_authorized(api: Api, event: Json, room: Room) -> bool:
    """Return False if the target is intact on the server and the sender may not delete it.

    Servers should forward only redactions that they have applied. So if the target cannot be
    fetched, the redaction is accepted and the room is not delayed.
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

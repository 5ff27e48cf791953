"""Works out who was in a room when a message was sent, since members may have changed since."""

from collections import defaultdict
from collections.abc import Sequence

from mxfleet.matrix.fields import text
from mxfleet.matrix.incoming.history import Arrival
from mxfleet.matrix.rooms import Room


class Membership:
    """The membership changes in a list of events, indexed so that they can be undone."""

    def __init__(self, arrivals: Sequence[Arrival]) -> None:
        # For each event: the users who joined or left after it, and whether they were members then.
        self._before: dict[str, dict[str, bool]] = {}
        latest = defaultdict[str, dict[str, bool]](dict)
        for arrival in reversed(arrivals):
            event = arrival.event
            if event.get("type") == "m.room.member" and "state_key" in event:
                was = text(event, "unsigned", "prev_content", "membership") in ("join", "invite")
                latest[arrival.room] = latest[arrival.room] | {text(event, "state_key"): was}
            else:
                self._before[arrival.id] = latest[arrival.room]

    def at(self, arrival: Arrival, room: Room) -> set[str]:
        """Return the users who had joined or were invited at the time of the event."""
        changed = self._before.get(arrival.id, {})
        return (room.members.keys() - changed) | {user for user, was in changed.items() if was}

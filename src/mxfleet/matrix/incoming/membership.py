"""Who was in a room when something was said. A backlog is read after they have come and gone."""

from collections import defaultdict
from collections.abc import Sequence

from mxfleet.matrix.fields import text
from mxfleet.matrix.incoming.history import Arrival
from mxfleet.matrix.rooms import Room


class Membership:
    def __init__(self, arrivals: Sequence[Arrival]) -> None:
        # For each event, the people who came or went after it, and whether they were there before.
        self._before: dict[str, dict[str, bool]] = {}
        latest = defaultdict[str, dict[str, bool]](dict)
        for arrival in reversed(arrivals):
            event = arrival.event
            if event.get("type") == "m.room.member" and "state_key" in event:
                was = text(event, "unsigned", "prev_content", "membership") in ("join", "invite")
                latest[arrival.room] = latest[arrival.room] | {text(event, "state_key"): was}
            else:
                self._before[text(event, "event_id")] = latest[arrival.room]

    def at(self, arrival: Arrival, room: Room) -> set[str]:
        """Those who had joined or were invited."""
        changed = self._before.get(text(arrival.event, "event_id"), {})
        return (room.members.keys() - changed) | {user for user, was in changed.items() if was}

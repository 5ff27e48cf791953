"""Reads an agent's journal to see whether it has finished answering. Matrix does not show that."""

import time

from mxfleet.core.planning.planner import Ignored, plan
from mxfleet.core.policy import approvals
from mxfleet.core.values import places
from mxfleet.core.values.journal import Requested, Said, Turn
from mxfleet.core.values.messages import Conversation, Message
from mxfleet.core.values.people import Sender
from mxfleet.demo.setup import Room
from mxfleet.store.database import Database
from mxfleet.store.inbox import Inbox


def is_ignored(room: Room, user: str, text: str, mentions: tuple[str, ...]) -> bool:
    """Ask the agent's planner whether it ignores a message.

    An ignored message is not stored, so there would be nothing to wait for.
    """
    message = Message("", Conversation(room.id), Sender(user), 0, text, room.direct, mentions)
    return isinstance(plan(room.agent, message), Ignored)


async def has_arrived(database: Database, room: Room, event: str) -> bool:
    """Return whether the agent has stored this event in its inbox."""
    return await Inbox(database, room.agent.id, "matrix").find(event) is not None


async def is_busy(database: Database, room: Room) -> bool:
    """Return whether the agent has an open turn in the room that is not waiting for approval."""
    return any(not _shown_request(turn) for turn in await _open_turns(database, room))


async def open_requests(database: Database, room: Room) -> list[tuple[str, Requested]]:
    """Return each request that is waiting for approval, with the user who made it."""
    turns = await _open_turns(database, room)
    return [(turn.user, request) for turn in turns if (request := _shown_request(turn))]


async def _open_turns(database: Database, room: Room) -> list[Turn]:
    unfinished = await Inbox(database, room.agent.id, "matrix").unfinished()
    return [turn for turn, _ in unfinished if turn.conversation.room == room.id]


def _shown_request(turn: Turn) -> Requested | None:
    request = approvals.waiting(turn, time.time())
    return request if request and turn.find(Said, places.request(request.place)) else None

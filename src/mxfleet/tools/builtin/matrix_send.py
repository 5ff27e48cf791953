"""The `matrix_send` tool, which posts a message in another room."""

from mxfleet.core.ports import CallContext, Undeliverable
from mxfleet.core.values import schema
from mxfleet.core.values.messages import Conversation, Post
from mxfleet.core.values.tool_calls import Json, Outcome, Status
from mxfleet.core.wording import tools as say
from mxfleet.tools.builtin.base import BuiltInTool, Declaration
from mxfleet.tools.waiting import run_with_timeout

TIMEOUT = 60


async def _run(tool: BuiltInTool, arguments: Json, context: CallContext) -> Outcome:
    sending = _send(tool, arguments["room"], arguments["text"], context.key)
    return await run_with_timeout(sending, TIMEOUT, context, tool.language, effects=True)


async def _send(tool: BuiltInTool, room: str, text: str, key: str) -> Outcome:
    rooms, chat = tool.settings.rooms, tool.chat
    # Only allowed aliases are resolved, because a lookup sends the alias's text to its server.
    if room not in rooms and room not in [await chat.resolve(listed) for listed in rooms]:
        return tool.error(Status.REFUSED, say.ROOM_NOT_LISTED, room=room, rooms=tool.allowed)
    room_id = await chat.resolve(room)
    if room_id is None:
        return tool.error(Status.FAILED, say.ROOM_NOT_FOUND, room=room)
    try:
        await chat.send(Conversation(room_id), Post(tool.mask(text)), f"{key}/sent")
    except Undeliverable:
        return tool.error(Status.FAILED, say.ROOM_CLOSED, room=room)
    return Outcome(Status.OK, say.SENT(tool.language, room=room))


_TEXT = {**schema.text("The message, in Markdown.", 16_000), "minLength": 1}
TOOL = Declaration(
    schema.arguments(room=schema.text("One of the allowed rooms.", 255), text=_TEXT),
    "Send a message to another Matrix room.",
    _run,
)
